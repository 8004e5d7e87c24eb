package paddockd

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// mark sends a baseline: the path and the listing of each directory, each after its length. The host keeps it,
// where no agent can get at it.
func (j job) mark(req Scan) (Moment, error) {
	m := Moment{Time: time.Now().UnixNano(), Daemon: os.Getpid()}
	defer awaitFileTime(m.Time)
	if j.Anchor == "" {
		m.Born = readProcess(m.Daemon).born
	}
	if req.Root == "" {
		return m, nil
	}
	var mu sync.Mutex
	w, out := newWalker(j.Context(), req), bufio.NewWriterSize(j.Call, 32<<10)
	var visit func(dir string)
	visit = func(dir string) {
		l, err := readListing(dir)
		if err != nil {
			return
		}
		mu.Lock()
		for _, part := range [][]byte{[]byte(dir), l} {
			_, _ = out.Write(binary.AppendUvarint(nil, uint64(len(part)))) // Flush repeats an error
			_, _ = out.Write(part)
		}
		mu.Unlock()
		for name, d := range l.all() {
			if d.kind != syscall.DT_DIR {
				continue
			}
			if name := under(dir, name); !w.ignores(name) && !w.isMount(name) {
				w.descend(func() { visit(name) })
			}
		}
	}
	err := w.walk(visit)
	return m, cmp.Or(err, out.Flush())
}

func readBaseline(r io.Reader) (map[string]listing, error) {
	rest, err := io.ReadAll(r)
	next := func() (part []byte) {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			rest, err = nil, errors.New("the baseline is damaged")
			return nil
		}
		part, rest = rest[n:][:length], rest[n:][length:]
		return part
	}
	baseline := map[string]listing{}
	for len(rest) > 0 {
		dir := string(next())
		baseline[dir] = next()
	}
	return baseline, err
}

// comparison sets a sandbox beside its baseline. It reads no content: the kernel notes the time of every change,
// and no program can set that back.
type comparison struct {
	*walker
	Since
	baseline map[string]listing

	mu    sync.Mutex
	found []Change
	Changed
}

func (j job) changes(req Since) (Changed, error) {
	baseline, err := readBaseline(j.Call)
	if err != nil {
		return Changed{}, err
	}
	c := &comparison{walker: newWalker(j.Context(), req.Scan), Since: req, baseline: baseline}
	if err := c.walk(c.visitTop); err != nil {
		return Changed{}, err
	}
	c.checkMounts()
	slices.SortStableFunc(c.found, func(a, b Change) int { return strings.Compare(string(a.Path), string(b.Path)) })
	c.Programs = findPrograms(j.variables(&Run{Env: req.Env}), c.found)
	out := bufio.NewWriterSize(j.Call, 32<<10)
	encoder := json.NewEncoder(out)
	for _, change := range c.found {
		_ = encoder.Encode(change) // Flush repeats an error
	}
	return c.Changed, out.Flush()
}

// visitTop spares itself the image. On an overlay, a change to anything copies up every directory above it, so one
// that is older than the overlay's own top holds none.
func (c *comparison) visitTop(top string) {
	var untouched int64
	if c.mounts[top].system == "overlay" {
		untouched = min(birth(top), c.Mark)
	}
	if info, err := os.Lstat(top); err == nil && c.isAfter(info, c.Mark) {
		c.add(top, Modified, info)
	}
	c.visit(top, untouched)
}

func (c *comparison) visit(dir string, untouched int64) {
	now, err := readListing(dir)
	before, known := c.baseline[dir]
	if err != nil {
		c.miss(dir, known, err)
		return
	}
	was := maps.Collect(before.all())
	for base, d := range now.all() {
		name := under(dir, base)
		old, existed := was[base]
		delete(was, base)
		if c.ignores(name) || c.isMount(name) {
			continue
		}
		info, err := os.Lstat(name)
		if err != nil {
			c.miss(dir, known, err)
			continue
		}
		isSame := existed && old == d
		switch {
		case existed && old.kind != d.kind:
			c.note(Change{Path: Raw(name), How: Deleted, Kind: kinds[old.kind]})
			fallthrough
		case !existed:
			c.add(name, Added, info)
		case !isSame && !info.IsDir(), c.isAfter(info, c.Mark): // the first, if a directory above it was swapped
			c.add(name, Modified, info)
		}
		if info.IsDir() && (!isSame || c.isAfter(info, untouched-1)) {
			c.descend(func() { c.visit(name, untouched) })
		}
	}
	for base, old := range was {
		if name := under(dir, base); !c.ignores(name) {
			c.note(Change{Path: Raw(name), How: Deleted, Kind: kinds[old.kind]})
		}
	}
}

// isAfter allows for a file system that keeps whole seconds.
func (c *comparison) isAfter(info fs.FileInfo, mark int64) bool {
	at := changed(info.Sys().(*syscall.Stat_t))
	if at%int64(time.Second) == 0 {
		at += int64(time.Second) - 1
	}
	return at > mark
}

func (c *comparison) add(name, how string, info fs.FileInfo) {
	entry := describe(info)
	change := Change{Path: Raw(name), How: how, Kind: entry.Kind, Mode: entry.Mode}
	change.Early = c.isAfter(info, c.Mark) && !c.isAfter(info, c.Agent)
	if info.Mode().IsRegular() {
		change.Size = info.Size()
	} else if link, err := os.Readlink(name); err == nil {
		change.Link = Raw(link)
	}
	c.note(change)
}

func (c *comparison) note(change Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Truncated = len(c.found) == MaxChanges; !c.Truncated {
		c.found = append(c.found, change)
	}
}

// miss notes a directory that cannot be looked into, unless it has gone, or has been closed all along.
func (c *comparison) miss(dir string, known bool, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if info, err := os.Lstat(dir); err == nil && !known && !c.isAfter(info, c.Mark) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Missed = Raw(dir)
}

// checkMounts notes what an agent is likely to have changed beyond the walk: a workspace on storage that is not
// the sandbox's own, or a file such as /etc/hosts.
func (c *comparison) checkMounts() {
	if m, found := mountOf(c.mounts, string(c.walker.Workspace)); found && m.writable && !m.own {
		c.Missed = c.walker.Workspace
	}
	for point, m := range c.mounts {
		if !m.writable || c.ignores(point) {
			continue
		}
		if info, err := os.Lstat(point); err == nil && info.Mode().IsRegular() && c.isAfter(info, c.Agent) {
			c.Missed = Raw(point)
		}
	}
}
