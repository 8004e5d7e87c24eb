package session

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Workspace is the files of a sandbox. A relative path stays in the workspace: a
// link is followed only as far as that.
type Workspace struct{ Box *sandbox.Box }

const (
	// Exists is the code for a name that is taken, or a directory that is not empty.
	Exists = paddockd.Exists
	// Unmet is the code for a file that is not as its caller required.
	Unmet = paddockd.Unmet
)

// Path is a clean path: absolute, or relative to the workspace, which is itself ".".
// Like a file's name, it need not be UTF-8.
type Path struct{ clean string }

func (p Path) String() string { return strings.ToValidUTF8(p.clean, "\uFFFD") }

// ParsePath takes a path from a client.
func ParsePath(text string) (Path, error) {
	const maxPath, maxName = 4096, 255
	if len(text) > maxPath || strings.ContainsRune(text, 0) {
		return Path{}, abi.Errorf(abi.Invalid, "a path is at most %d bytes, with no NUL", maxPath)
	}
	clean := path.Clean(text)
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return Path{}, abi.Errorf(abi.Denied, "%.200q: a relative path must stay inside the workspace", text)
	}
	for name := range strings.SplitSeq(clean, "/") {
		if len(name) > maxName {
			return Path{}, abi.Errorf(abi.Invalid, "the name is too long: it has %d bytes, and the most is %d",
				len(name), maxName)
		}
	}
	return Path{clean}, nil
}

func (w Workspace) place(p Path) paddockd.Place {
	return paddockd.Place{Path: paddockd.Raw(p.clean), Root: paddockd.Raw(w.Box.Workspace)}
}

// Kinds are those of an [Entry].
var Kinds = []string{"file", "directory", "link", "other"}

// Entry is something in a directory.
type Entry struct {
	Name string `json:"name"`
	// EscapedName is the name percent-encoded, if it is not UTF-8, which JSON cannot carry.
	EscapedName string    `json:"escaped_name,omitempty"`
	Kind        string    `json:"kind"`
	Size        int64     `json:"size"`
	Modified    time.Time `json:"modified"`
}

// Listing is a directory's entries, directories first.
type Listing struct {
	Path      string  `json:"path"`
	Entries   []Entry `json:"entries"`
	Truncated bool    `json:"truncated"`
}

// List reads a directory.
func (w Workspace) List(ctx context.Context, dir Path) (Listing, error) {
	var found paddockd.Listing
	err := w.Box.Call(ctx, line.Call{Op: paddockd.OpList, Body: w.place(dir), Result: &found})
	return Listing{dir.String(), entriesOf(found), found.Truncated}, err
}

// entriesOf trusts nothing in a listing.
func entriesOf(found paddockd.Listing) []Entry {
	entries := []Entry{}
	for _, e := range found.Entries {
		const latest = 1 << 35 // JSON has no later time
		entry := Entry{
			Name: string(e.Name), Kind: e.Kind, Size: e.Size,
			Modified: time.Unix(max(0, min(e.Modified, latest)), 0).UTC(),
		}
		// A sandbox is not to have a page act on some other path.
		if strings.Contains(entry.Name, "/") || strings.Trim(entry.Name, ".") == "" && len(entry.Name) < 3 {
			continue
		}
		if !slices.Contains(Kinds, entry.Kind) {
			entry.Kind = "other"
		}
		if !utf8.ValidString(entry.Name) {
			entry.EscapedName = url.QueryEscape(entry.Name)
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		rank := map[string]int{"directory": -1}
		return cmp.Or(rank[a.Kind]-rank[b.Kind], cmp.Compare(a.Name, b.Name))
	})
	return entries
}

// Read returns a regular file of at most maxBytes.
func (w Workspace) Read(ctx context.Context, file Path, maxBytes int64) (abi.Data, error) {
	got, err := w.Box.Read(ctx, paddockd.Read{Place: w.place(file), MaxBytes: maxBytes})
	return got.Data, err
}

// Write makes a regular file, and its directory if need be, or replaces one and keeps its mode.
func (w Workspace) Write(ctx context.Context, file Path, content abi.Data) error {
	return w.Box.Write(ctx, paddockd.Write{Place: w.place(file)}, content)
}

// Create is Write to a name that must be free, up to the moment that the file appears.
func (w Workspace) Create(ctx context.Context, file Path, content abi.Data) error {
	return w.Box.Write(ctx, paddockd.Write{Place: w.place(file), How: paddockd.Fresh}, content)
}

// MakeDir makes a directory and its parents, unless it exists.
func (w Workspace) MakeDir(ctx context.Context, dir Path) error {
	return w.Box.Call(ctx, line.Call{Op: paddockd.OpMakeDir, Body: paddockd.MakeDir{Place: w.place(dir)}})
}

// movable describes what is to be renamed or deleted. That is never the workspace, or a directory above it.
func (w Workspace) movable(name Path, kind string) (r paddockd.Remove, err error) {
	if kind != "" && !slices.Contains(Kinds, kind) {
		return r, abi.Errorf(abi.Invalid, "kind must be one of %s", strings.Join(Kinds, ", "))
	}
	return paddockd.Remove{Place: w.place(name), Kind: kind, Spare: paddockd.Raw(w.Box.Workspace)}, nil
}

// Rename moves anything to a name that is free. A link is moved, not followed.
// Unless kind is empty, from must be of that kind.
func (w Workspace) Rename(ctx context.Context, from, to Path, kind string) error {
	source, err := w.movable(from, kind)
	if err != nil {
		return err
	}
	return w.Box.Call(ctx, line.Call{
		Op: paddockd.OpRename, Body: paddockd.Move{From: source, To: w.place(to)}, Once: true,
	})
}

// Remove deletes a file, a link or an empty directory, or with recursive any
// directory. Unless kind is empty, name must be of that kind.
func (w Workspace) Remove(ctx context.Context, name Path, kind string, recursive bool) error {
	req, err := w.movable(name, kind)
	if err != nil {
		return err
	}
	req.Recursive = recursive
	return w.Box.Call(ctx, line.Call{Op: paddockd.OpRemove, Body: req, Once: true})
}
