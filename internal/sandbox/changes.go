package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Limits on watching a sandbox.
const (
	maxListing = 256 << 20
	maxSample  = 8 << 20
	scanLimit  = 10 * time.Minute
)

// Baseline is how a sandbox stood, as far as it takes to say later what has changed.
type Baseline struct {
	listing abi.Data
	mark    paddockd.Moment
	agent   int64
	// Sample is a tar archive of the workspace's small text files, if that was asked for.
	Sample abi.Data
}

// Changes is what has changed in a sandbox, in order of path.
type Changes struct {
	// Root is the directory that was watched, and Workspace the sandbox's.
	Root, Workspace string
	List            []paddockd.Change
	paddockd.Changed
}

// Name returns a path from the Root.
func (c *Changes) Name(file paddockd.Raw) string {
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(string(file), c.Root), "/"), ".")
}

// IsInWorkspace reports whether a file is under that.
func (c *Changes) IsInWorkspace(file paddockd.Raw) bool {
	return strings.HasPrefix(string(file), strings.TrimSuffix(c.Workspace, "/")+"/")
}

// root returns the directory that holds all of the sandbox's own files.
func (b *Box) root() string {
	switch dir := b.Footprint.Dir; {
	case b.provider.Has(abi.FeaturePrivateRoot):
		return "/"
	case dir != "" && strings.HasPrefix(b.Workspace, dir+"/"):
		return dir
	}
	return b.Abs("")
}

func (b *Box) scan() paddockd.Scan {
	return paddockd.Scan{Root: paddockd.Raw(b.root()), Workspace: paddockd.Raw(b.Abs(""))}
}

// Mark takes a baseline. It costs one walk that reads only directories.
func (b *Box) Mark(ctx context.Context, sample bool) (*Baseline, error) {
	b, base := b.As(""), new(Baseline)
	err := b.Call(ctx, line.Call{
		Op: paddockd.OpMark, Body: b.scan(), Out: &base.listing, MaxOut: maxListing, Result: &base.mark,
		Limit: scanLimit,
	})
	base.agent = base.mark.Time
	if err == nil && sample && b.Abs("") != "/" {
		req := paddockd.Gather{Root: b.scan().Workspace, MaxBytes: maxSample}
		err = b.Call(ctx,
			line.Call{Op: paddockd.OpSample, Body: req, Out: &base.Sample, MaxOut: 2 * maxSample, Limit: scanLimit})
	}
	return base, err
}

// MarkAgent notes that the agent begins now, so that what has changed since the baseline is Early.
func (b *Box) MarkAgent(ctx context.Context, base *Baseline) error {
	var now paddockd.Moment
	err := b.As("").Call(ctx, line.Call{Op: paddockd.OpMark, Body: paddockd.Scan{}, Result: &now})
	base.agent = now.Time
	return err
}

// Changes lists what has changed since a baseline.
func (b *Box) Changes(ctx context.Context, base *Baseline) (*Changes, error) {
	c := &Changes{Root: b.root(), Workspace: b.Abs("")}
	req := paddockd.Since{Scan: b.scan(), Mark: base.mark.Time, Agent: base.agent, Env: b.Env}
	var lines abi.Data
	err := b.As("").Call(ctx, line.Call{
		Op: paddockd.OpChanges, Body: req, In: base.listing, Feeds: true, Out: &lines, MaxOut: maxListing,
		Result: &c.Changed, Limit: scanLimit,
	})
	for decoder := json.NewDecoder(blob.Open(lines)); err == nil && decoder.More(); {
		var change paddockd.Change
		err = decoder.Decode(&change)
		if err == nil && (!path.IsAbs(string(change.Path)) || len(c.List) == paddockd.MaxChanges) {
			err = abi.Errorf(abi.Internal, "the daemon's list of changes makes no sense")
		}
		c.List = append(c.List, change)
	}
	return c, err
}

// Processes returns the command lines of some of the processes that commands have left running.
func (b *Box) Processes(ctx context.Context, base *Baseline) (lines []string, err error) {
	if base.mark.Born == 0 { // its processes are among the machine's
		count, err := b.provider.Server.CountTagged(ctx, b.Footprint.Tag)
		if count > 0 {
			lines = []string{"a process"}
		}
		return lines, err
	}
	var found []paddockd.Raw
	err = b.As("").Call(ctx, line.Call{Op: paddockd.OpProcesses, Body: base.mark, Result: &found})
	for _, line := range found {
		lines = append(lines, cmp.Or(strings.TrimSpace(string(line)), "a process"))
	}
	return lines, err
}

// Gather returns a tar archive of files that have changed, at their [Changes.Name].
func (b *Box) Gather(ctx context.Context, c *Changes, files []paddockd.Raw, maxBytes int64) (got abi.Data, err error) {
	var names strings.Builder
	for _, file := range files {
		names.WriteString(c.Name(file) + "\x00")
	}
	err = b.As("").Call(ctx, line.Call{
		Op: paddockd.OpGather, Body: paddockd.Gather{Root: paddockd.Raw(c.Root), MaxBytes: maxBytes},
		In: blob.FromString(names.String()), Feeds: true, Out: &got, MaxOut: maxBytes,
	})
	return got, err
}

// Restore lays an archive of another sandbox's changes over this one.
func (b *Box) Restore(ctx context.Context, layer abi.Data) error {
	place := paddockd.Place{Path: paddockd.Raw(b.root())}
	return b.As("").Call(ctx, line.Call{Op: paddockd.OpRestore, Body: place, In: layer})
}
