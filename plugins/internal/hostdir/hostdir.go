// Package hostdir keeps track of sandboxes that are directories on the host.
//
// A sandbox's handle is its directory, and its processes are tagged with that.
// Its labels are in a file beside the directory, which is written first and
// removed last, so that a kill at any moment leaves nothing that list misses.
package hostdir

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Root is the directory that holds sandboxes.
type Root string

const (
	prefix       = "box-"
	recordSuffix = ".json"
)

type record struct {
	Format    int               `json:"format"`
	CreatedMS int64             `json:"created_ms"`
	Labels    map[string]string `json:"labels"`
}

// Handle returns that of the sandbox that is created with these labels.
func (r Root) Handle(labels map[string]string) string {
	return path.Join(string(r), prefix+labels[abi.LabelCreate])
}

// Make makes a sandbox's directory with some directories in it, and returns its handle.
func (r Root) Make(ctx context.Context, labels map[string]string, subdirs ...string) (string, error) {
	dir := r.Handle(labels)
	files := []abi.File{
		{Path: dir + recordSuffix, Data: guest.JSON(record{1, time.Now().UnixMilli(), labels})},
		{Path: dir, Directory: true, Mode: 0o700},
	}
	for _, name := range subdirs {
		files = append(files, abi.File{Path: path.Join(dir, name), Directory: true})
	}
	if err := guest.WriteFiles(ctx, files...); err != nil {
		return "", errors.Join(err, guest.Remove(context.WithoutCancel(ctx), dir, dir+recordSuffix))
	}
	return dir, nil
}

// Footprint returns where a sandbox's files and processes are.
func Footprint(handle string) abi.Footprint { return abi.Footprint{Dir: handle, Tag: handle} }

// Check returns [abi.Gone] for a sandbox that no longer exists.
func Check(ctx context.Context, handle string) error {
	_, err := guest.Stat(ctx, handle)
	if errors.Is(err, abi.NotFound) {
		return Gone(handle)
	}
	return err
}

// Gone returns the error for such a sandbox.
func Gone(handle string) error {
	return abi.Errorf(abi.Gone, "the sandbox %s no longer exists", handle)
}

// Destroy ends a sandbox's processes and removes it. The part of it named first,
// which may be "." for the whole, goes before they do, so that a command that
// is killed finds its sandbox gone. It ends the call, by [guest.Forward].
func (r Root) Destroy(ctx context.Context, handle, first string) error {
	if dir, name := path.Split(handle); path.Clean(dir) != path.Clean(string(r)) || !strings.HasPrefix(name, prefix) {
		return abi.Errorf(abi.Invalid, "%s is not a sandbox in %s", handle, r)
	}
	_, err := guest.Forward[abi.Empty](ctx,
		// This fails if a process is still filling the directory.
		guest.Last{
			Method: abi.RequestFileRemove, Body: abi.Paths{Paths: []string{path.Join(handle, first)}}, MayFail: true,
		},
		guest.Last{Method: abi.RequestExecSignal, Body: abi.Signal{Tag: handle, Name: "KILL"}},
		guest.Last{Method: abi.RequestFileRemove, Body: abi.Paths{Paths: []string{handle, handle + recordSuffix}}},
	)
	return err
}

// Undo is Destroy for a sandbox that could not be created, whose call has an error of its own to end with.
func Undo(ctx context.Context, handle string) error {
	ctx = context.WithoutCancel(ctx)
	_, err := guest.Signal(ctx, handle, "KILL")
	return errors.Join(err, guest.Remove(ctx, handle, handle+recordSuffix))
}

// List returns the sandboxes that match, with no Workspace.
func (r Root) List(ctx context.Context, s abi.Selector) (found abi.Sandboxes, err error) {
	entries, err := guest.ReadDir(ctx, string(r))
	if errors.Is(err, abi.NotFound) {
		return found, nil
	}
	dirs := map[string]bool{}
	for _, entry := range entries {
		dirs[entry.Name] = entry.Type == abi.TypeDirectory
	}
	for _, entry := range entries {
		name, isRecord := strings.CutSuffix(entry.Name, recordSuffix)
		if !isRecord || !strings.HasPrefix(name, prefix) {
			continue
		}
		content, err := guest.ReadFile(ctx, path.Join(string(r), entry.Name), 1<<20)
		if err != nil && !errors.Is(err, abi.NotFound) {
			return found, err
		}
		// One that is empty or has gone is being made or destroyed.
		var rec record
		if err != nil || guest.ReadJSON(ctx, content, &rec) != nil || !s.Matches(rec.Labels) {
			continue
		}
		state := map[bool]string{true: abi.StateRunning, false: abi.StateStopped}[dirs[name]]
		found.Sandboxes = append(found.Sandboxes,
			abi.Sandbox{Handle: path.Join(string(r), name), State: state, Labels: rec.Labels, CreatedMS: rec.CreatedMS})
	}
	return found, err
}
