// Package layer turns what has changed in a sandbox into what a run keeps: an archive that can be laid over a new
// sandbox, a list, and a diff.
package layer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"runtime"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Layer is the changes of one turn, in a sandbox that still has them.
type Layer struct {
	*sandbox.Changes
	// Sample is that of the baseline.
	Sample abi.Data
	// Gather is [sandbox.Box.Gather].
	Gather func(files []paddockd.Raw, maxBytes int64) (abi.Data, error)
	// MaxBytes bounds the files' content.
	MaxBytes int64
}

// Summary lists the first changes, the workspace's before the rest, and counts them all. It leaves out the
// directories that were there before.
func (l Layer) Summary() (first []results.Change, count int) {
	const most = 500
	for _, inWorkspace := range []bool{true, false} {
		for _, c := range l.List {
			if l.IsInWorkspace(c.Path) != inWorkspace || c.Kind == abi.TypeDirectory && c.How == paddockd.Modified {
				continue
			}
			if count++; count > most {
				continue
			}
			shown := results.Change{Path: l.shown(c.Path), How: c.How, Size: c.Size, Link: string(c.Link)}
			if c.Kind == abi.TypeDirectory {
				shown.Path += "/"
			}
			if c.How != paddockd.Deleted && c.Link == "" {
				shown.Mode = fmt.Sprintf("%03o", c.Mode)
			}
			first = append(first, shown)
		}
	}
	return first, count
}

// shown returns a path as it would be in any sandbox of the task.
func (l Layer) shown(file paddockd.Raw) string { return path.Join("/", l.Name(file)) }

// Saved is a Layer that has been taken out.
type Saved struct {
	// Archive is a gzipped tar with no secret in it. A deletion is an entry whose name starts with ".wh.".
	Archive abi.Data
	// Diff has yet to be masked.
	Diff string
	// Gap says why the Archive would not make a sandbox what it was, if it would not.
	Gap string
}

// packing bounds the archives that are compressed at once, since each takes a megabyte and a core.
var (
	packing = make(chan struct{}, runtime.NumCPU())
	zippers = sync.Pool{New: func() any {
		zipper, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
		return zipper
	}}
)

// Pack takes it out. Past the limit it takes only the workspace's changes, if those fit, for people to read.
func (l Layer) Pack(ctx context.Context) (Saved, error) {
	p := packer{Layer: l}
	files, size := l.files(false)
	switch {
	case l.Truncated:
		p.gap("it changed more than the limit of %d files", paddockd.MaxChanges)
	case l.Missed != "":
		p.gap("%s cannot be read, or is on storage that is not the sandbox's own", l.Missed)
	}
	if size > l.MaxBytes {
		p.gap("it changed %d MiB, which is past the limit of %d MiB", (size+1<<20-1)>>20, l.MaxBytes>>20)
		if files, size = l.files(true); size > l.MaxBytes {
			return p.Saved, nil
		}
	}
	// There is room for each file's headers, and for a log that grows meanwhile.
	gathered, err := l.Gather(files, size+int64(len(files))*(12<<10)+1<<20)
	if err != nil {
		return Saved{}, err
	}
	packing <- struct{}{}
	defer func() { <-packing }()
	var out blob.Writer
	zipper := zippers.Get().(*gzip.Writer)
	zipper.Reset(&out)
	err = p.write(tar.NewWriter(zipper), tar.NewReader(blob.Until(ctx, blob.Open(gathered))))
	err = errors.Join(err, zipper.Close())
	zipper.Reset(nil)
	zippers.Put(zipper)
	p.Archive, p.Diff = out.Data(), p.diff()
	return p.Saved, err
}

func (l Layer) files(onlyWorkspace bool) (files []paddockd.Raw, size int64) {
	for _, c := range l.List {
		if c.How != paddockd.Deleted && (!onlyWorkspace || l.IsInWorkspace(c.Path)) {
			files, size = append(files, c.Path), size+c.Size
		}
	}
	return files, size
}

type packer struct {
	Layer
	Saved
	// texts holds the new content of the files that are to be in the diff, by path.
	texts map[paddockd.Raw]string
}

// gap keeps the first.
func (p *packer) gap(format string, args ...any) {
	if p.Gap == "" {
		p.Gap = fmt.Sprintf(format, args...)
	}
}

func (p *packer) write(to *tar.Writer, from *tar.Reader) error {
	for _, c := range p.List {
		if c.How != paddockd.Deleted {
			continue
		}
		name := p.masked(p.Name(c.Path))
		h := &tar.Header{
			Name: path.Join(path.Dir(name), ".wh."+path.Base(name)), Mode: 0o644,
			PAXRecords: map[string]string{paddockd.Whiteout: name},
		}
		if err := to.WriteHeader(h); err != nil {
			return err
		}
	}
	p.texts = p.chooseTexts()
	for {
		h, err := from.Next()
		if err == io.EOF {
			return to.Close()
		}
		if err == nil {
			err = p.copy(to, h, from)
		}
		if err != nil {
			return err
		}
	}
}

func (p *packer) masked(name string) string {
	masked := secret.Mask(name)
	if masked != name {
		p.gap("a secret was masked in the name %s", masked)
	}
	return masked
}

func (p *packer) copy(to *tar.Writer, h *tar.Header, content io.Reader) error {
	file := paddockd.Raw(path.Join(p.Root, h.Name))
	h.Name, h.Linkname, h.PAXRecords = p.masked(h.Name), p.masked(h.Linkname), nil
	if err := to.WriteHeader(h); err != nil {
		return err
	}
	if h.Typeflag == tar.TypeSymlink {
		p.checkTarget(file, h.Linkname)
	}
	if h.Typeflag != tar.TypeReg {
		return nil
	}
	_, isShown := p.texts[file]
	start := prefix{room: 256}
	if isShown {
		start.room = paddockd.MaxSampled
	}
	masked, err := copyMasked(io.MultiWriter(to, &start), content)
	if masked {
		p.gap("a secret was masked in %s", p.shown(file))
	}
	if line, _, _ := strings.Cut(start.String(), "\n"); strings.HasPrefix(line, "#!") {
		p.checkTarget(file, line)
	}
	if isShown {
		p.texts[file] = start.String()
	}
	return err
}

// checkTarget notes a link, or a script's first line, that leads to where a new sandbox would have nothing.
func (p *packer) checkTarget(file paddockd.Raw, target string) {
	// A sandbox with no root of its own is at another path each time, and Paddock's own files are not saved.
	isLost := strings.Contains(target, p.Root+"/")
	if p.Root == "/" {
		isLost = strings.Contains(target, "/"+paddockd.OwnPrefix+"-")
	}
	if isLost {
		p.gap("%s leads to %.200s, which a new sandbox would not have", p.shown(file), strings.TrimPrefix(target, "#!"))
	}
}

// prefix keeps the start of what is written to it.
type prefix struct {
	bytes.Buffer
	room int
}

func (p *prefix) Write(b []byte) (int, error) {
	p.Buffer.Write(b[:min(len(b), p.room-p.Len())])
	return len(b), nil
}

func copyMasked(to io.Writer, from io.Reader) (masked bool, err error) {
	before, after := crc32.NewIEEE(), crc32.NewIEEE()
	_, err = blob.Copy(io.MultiWriter(to, after), secret.Reader(io.TeeReader(from, before)))
	return before.Sum32() != after.Sum32(), err
}

// Mask returns a text with stars over its secrets, and whether it had any.
func Mask(text io.Reader) (_ abi.Data, masked bool, err error) {
	var out blob.Writer
	masked, err = copyMasked(&out, text)
	return out.Data(), masked, err
}

// maxUnzipped bounds an archive, which may have come from anyone.
const maxUnzipped = 64 << 30

// Unzip returns a [Saved.Archive] as [sandbox.Box.Restore] takes it. It fails if any of it is damaged.
func Unzip(archive io.Reader) (abi.Data, error) {
	r, err := gzip.NewReader(archive)
	if err != nil {
		return abi.Data{}, err
	}
	return blob.Read(r, maxUnzipped)
}
