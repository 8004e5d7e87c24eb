package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/script"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Workspace is the files of a sandbox. A relative path stays in the workspace: a
// link is followed only as far as that. It needs no more than busybox.
type Workspace struct{ Box *sandbox.Box }

const (
	// Exists is the code for a name that is taken, or a directory that is not empty.
	Exists abi.Code = "exists"
	// Unmet is the code for a file that is not as its caller required.
	Unmet abi.Code = "precondition_failed"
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

// word spells the path for a shell in ASCII, since a command must be UTF-8. The
// dot keeps a last line break, and is for the script to take off.
func (p Path) word() string {
	var octal strings.Builder
	for _, b := range []byte(p.clean) {
		fmt.Fprintf(&octal, `\%03o`, b)
	}
	return `$(printf '` + octal.String() + `.')`
}

// confined starts each script. After "cd -P", $PWD has no link in it.
//
//	begin PATH       goes to where a path starts, which it may not leave, and sets $p to the rest
//	enter DIR        goes to a directory
//	make DIR         does so, making what is missing one step at a time
//	beside HOW PATH  goes to the directory of a path by enter or make, and sets $name
//	follow           does the same for the file that $name may be a link to
//	present KIND     sees that $name exists, and is of the kind if one is given
const confined = `unset CDPATH; export LC_ALL=C
begin() { p=${1#/}; case $1 in /*) cd /;; *) cd -P "$WORKSPACE" || exit 71;; esac; root=${PWD%/}; }
step() { cd -P "$1" 2>/dev/null && return; [ -d "$1" ] && exit 73; [ -e "$1" ] && exit 76; exit 71; }
inside() { case $PWD/ in "$root"/*) ;; *) exit 83;; esac; }
enter() { step "./$1"; inside; }
make() { rest=$1/; while [ -n "$rest" ]; do
	part=./${rest%%/*} rest=${rest#*/}
	[ -e "$part" ] || [ -L "$part" ] || mkdir "$part" || [ -d "$part" ] || exit
	enter "$part"
done; }
beside() { name=./${2##*/}; case $2 in */*) $1 "${2%/*}";; esac; }
follow() { hops=0; while [ -L "$name" ]; do
	[ $((hops += 1)) -le 40 ] || exit 71
	to=$(readlink "$name" && echo .); to=${to%??}
	case $to in /*) ;; *) to=./$to;; esac
	[ -d "$to" ] && { step "$to"; inside; exit 72; }
	name=./${to##*/}; step "${to%/*}/"
done; inside; [ ! -d "$name" ] || exit 72; }
present() {
	if [ -L "$name" ]; then is=link; elif [ -d "$name" ]; then is=directory; elif [ -f "$name" ]; then is=file
	elif [ -e "$name" ]; then is=other; else exit 71; fi
	[ "${1:-$is}" = $is ] || exit 80
}
`

type refusal struct {
	code abi.Code
	text string
}

// refusals are the scripts' exit codes.
var refusals = map[int]refusal{
	script.ExitNotFound:     {abi.NotFound, "no such file or directory"},
	script.ExitOutside:      {abi.Denied, "it leads out of the workspace"},
	script.ExitNotDirectory: {abi.Invalid, "a file is where a directory is wanted"},
	script.ExitPermission:   {abi.Permission, "permission denied"},
	script.ExitIsDirectory:  {abi.IsDirectory, "it is a directory"},
	script.ExitNotRegular:   {abi.Invalid, "it is not a regular file"},
	script.ExitTaken:        {Exists, "the name is taken"},
	script.ExitNotEmpty:     {Exists, "the directory is not empty"},
	script.ExitNotFree:      {Unmet, "the name is taken"},
	script.ExitOtherKind:    {Unmet, "something of another kind has that name now, and was left alone"},
	script.ExitReadOnly:     {abi.Permission, "the file is read-only"},
	script.ExitIsWorkspace:  {abi.Invalid, "the workspace itself cannot be renamed or deleted"},
}

// complaints are the system's words for failures, as the scripts' tools pass them on.
var complaints = map[string]refusal{
	"Permission denied":       refusals[script.ExitPermission],
	"Operation not permitted": refusals[script.ExitPermission],
	"Read-only file system":   {abi.Permission, "the file system is read-only"},
	"resource busy":           {abi.Permission, "it is a mount point, or in use"},
	"name too long":           {abi.Invalid, "the name is too long"},
	"to a subdirectory":       {abi.Invalid, "a directory cannot be moved into itself"},
	"No space left on device": {abi.TooLarge, "the sandbox's disk is full"},
	"Disk quota exceeded":     {abi.TooLarge, "the sandbox's disk is full"},
}

func (r refusal) of(paths ...Path) error {
	names := make([]string, len(paths))
	for i, p := range paths {
		names[i] = p.String()
	}
	return abi.Errorf(r.code, "%.600s: %s", strings.Join(names, " to "), r.text)
}

// explain replaces a tool's complaint with a plain reason.
func explain(err error, paths ...Path) error {
	if !errors.Is(err, abi.Internal) && !errors.Is(err, abi.Permission) {
		return err
	}
	for words, reason := range complaints {
		if strings.Contains(err.Error(), words) {
			return reason.of(paths...)
		}
	}
	return err
}

const maxListing = 4 << 20

// exec runs a command's script with paths as its arguments, and returns its output.
func (w Workspace) exec(ctx context.Context, cmd abi.Command, paths ...Path) (abi.Data, error) {
	var args strings.Builder
	for _, p := range paths {
		fmt.Fprintf(&args, `p=%s; set -- "$@" "${p%%.}"; `, p.word())
	}
	cmd.Shell = confined + args.String() + `begin "$1"; ` + cmd.Shell
	cmd.TimeoutMS = (10 * time.Minute).Milliseconds()
	res, err := w.Box.Script(ctx, cmd)
	if reason, ok := refusals[res.ExitCode]; ok {
		return abi.Data{}, reason.of(paths...)
	}
	return res.Stdout, explain(err, paths...)
}

// run is exec for a script that prints text.
func (w Workspace) run(ctx context.Context, script string, paths ...Path) (string, error) {
	out, err := w.exec(ctx, abi.Command{Shell: script, MaxOutput: maxListing}, paths...)
	if err != nil {
		return "", err
	}
	return blob.String(out)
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
	text, err := w.run(ctx, `enter "$p"; [ -r . ] || exit 73
if stat -c %s . >/dev/null 2>&1; then set -- -c '%f %s %Y %n/'; else set -- -f '%Xp %z %m %N/'; fi
find . -mindepth 1 -maxdepth 1 -exec stat "$@" {} + | head -c `+strconv.Itoa(maxListing), dir)
	return Listing{dir.String(), parseListing(text), len(text) == maxListing}, err
}

// parseListing reads "MODE SIZE TIME ./NAME/\n" for each entry. A name can hold
// anything but a slash.
func parseListing(text string) []Entry {
	entries := []Entry{}
	for fields := strings.Split(text, "/"); len(fields) >= 3; fields = fields[2:] {
		numbers, name := strings.Fields(fields[0]), fields[1]
		if len(numbers) != 4 || name == "" || name == "." || name == ".." {
			continue
		}
		// What a sandbox garbles is shown as zero.
		mode, _ := strconv.ParseUint(numbers[0], 16, 32)
		size, _ := strconv.ParseInt(numbers[1], 10, 64)
		modified, _ := strconv.ParseInt(numbers[2], 10, 36)
		kind := cmp.Or(map[uint64]string{0x8: "file", 0x4: "directory", 0xa: "link"}[mode>>12], "other")
		entry := Entry{Name: name, Kind: kind, Size: size, Modified: time.Unix(modified, 0).UTC()}
		if !utf8.ValidString(name) {
			entry.EscapedName = url.QueryEscape(name)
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
	const find = `beside enter "$p"; follow; [ -e "$name" ] || exit 71; [ -f "$name" ] || exit 75
[ -r "$name" ] || exit 73; `
	real, err := w.run(ctx, find+`printf %s "$PWD/$name"`, file)
	if err != nil {
		return abi.Data{}, err
	}
	if utf8.ValidString(real) {
		return w.Box.Download(ctx, real, maxBytes)
	}
	// An Environment cannot be given this name.
	read := abi.Command{Shell: find + fmt.Sprintf(`head -c %d <"$name"`, maxBytes+1), MaxOutput: maxBytes + 1}
	content, err := w.exec(ctx, read, file)
	if content.Len() > maxBytes {
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", file, maxBytes)
	}
	return content, err
}

// stage copies stdin, which must have %d bytes, to a new file $t in the current directory.
const stage = `t=$(mktemp ./.paddock-XXXXXX) || exit; trap 'rm -f "$t"' EXIT; trap 'exit 1' TERM HUP
cat >"$t" && [ $(wc -c <"$t") -eq %d ] || exit; `

// Write makes a regular file, and its directory if need be, or replaces one and keeps its mode.
func (w Workspace) Write(ctx context.Context, file Path, content abi.Data) error {
	const find = `beside make "$p"; follow
if [ -e "$name" ]; then [ -f "$name" ] || exit 75; [ -w "$name" ] || exit 81; fi
mode=$(stat -c %a "$name" 2>/dev/null) || mode=$(stat -f %Lp "$name" 2>/dev/null) || mode=644; `
	answer, err := w.run(ctx, find+`printf '%s %s' "$mode" "$PWD/$name"`, file)
	octal, real, _ := strings.Cut(answer, " ")
	mode, modeErr := strconv.ParseUint(octal, 8, 12)
	if err != nil || modeErr != nil || real == "" {
		return cmp.Or(err, error(abi.Errorf(abi.Internal, "the sandbox did not say where %s is", file)))
	}
	if utf8.ValidString(real) {
		return explain(w.Box.Upload(ctx, abi.File{Path: real, Data: content, Mode: uint32(mode) & 0o777}), file)
	}
	// An Environment cannot be given this name.
	script := find + fmt.Sprintf(stage, content.Len()) + `chmod $mode "$t" && mv -f "$t" "$name"`
	_, err = w.exec(ctx, abi.Command{Shell: script, Stdin: content}, file)
	return err
}

// Create is Write to a name that must be free, up to the moment that the file appears.
func (w Workspace) Create(ctx context.Context, file Path, content abi.Data) error {
	// Of two who link to one name, one fails. Some file systems have no links.
	script := `beside make "$p"; free() { if [ -e "$name" ] || [ -L "$name" ]; then exit 79; fi; }; free; ` +
		fmt.Sprintf(stage, content.Len()) +
		`chmod 644 "$t"; free; ln "$t" "$name" 2>/dev/null || { free; mv "$t" "$name"; }`
	_, err := w.exec(ctx, abi.Command{Shell: script, Stdin: content}, file)
	return err
}

// MakeDir makes a directory and its parents, unless it exists.
func (w Workspace) MakeDir(ctx context.Context, dir Path) error {
	_, err := w.run(ctx, `make "$p"`, dir)
	return err
}

// movable returns the start of a script that goes to what is to be renamed or
// deleted. That is never the workspace, or a directory above it.
func movable(name Path, kind string) (string, error) {
	if kind != "" && !slices.Contains(Kinds, kind) {
		return "", abi.Errorf(abi.Invalid, "kind must be one of %s", strings.Join(Kinds, ", "))
	}
	if name.clean == "." || name.clean == "/" {
		return "", refusals[script.ExitIsWorkspace].of(name)
	}
	return `beside enter "$p"; present ` + kind + `
case $(cd -P "$WORKSPACE" 2>/dev/null && pwd)/ in "${PWD%/}/${name#./}"/*) exit 82;; esac; [ -w . ] || exit 73; `, nil
}

// Rename moves anything to a name that is free. A link is moved, not followed.
// Unless kind is empty, from must be of that kind.
func (w Workspace) Rename(ctx context.Context, from, to Path, kind string) error {
	script, err := movable(from, kind)
	if err != nil {
		return err
	}
	if strings.HasPrefix(to.clean, from.clean+"/") {
		return abi.Errorf(abi.Invalid, "%.200s cannot be moved into itself", from)
	}
	_, err = w.run(ctx, script+`from=$PWD/$name; begin "$2"; beside enter "$p"
if [ -e "$name" ] || [ -L "$name" ]; then exit 77; fi; [ -w . ] || exit 73; mv "$from" "$name"`, from, to)
	return err
}

// Remove deletes a file, a link or an empty directory, or with recursive any
// directory. Unless kind is empty, name must be of that kind.
func (w Workspace) Remove(ctx context.Context, name Path, kind string, recursive bool) error {
	script, err := movable(name, kind)
	if err != nil {
		return err
	}
	directory := `[ -z "$(ls -A "$name")" ] || exit 78; rmdir "$name"`
	if recursive {
		directory = `rm -rf "$name"`
	}
	_, err = w.run(ctx, script+`if [ $is = directory ]; then `+directory+`; else rm -f "$name"; fi`, name)
	return err
}
