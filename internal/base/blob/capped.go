package blob

import (
	"os"

	"github.com/paddock-run/paddock/abi"
)

// Capped is a writer that keeps the start and the end of a stream, as
// [abi.Command] describes for MaxOutput.
type Capped struct {
	head    Writer
	headMax int64
	tail    ring
}

// NewCapped returns a writer that keeps at most limit bytes.
func NewCapped(limit int64) *Capped {
	return &Capped{headMax: limit - limit/2, tail: ring{size: limit / 2}}
}

func (c *Capped) Write(p []byte) (int, error) {
	n := min(int64(len(p)), c.headMax-c.head.Len())
	if _, err := c.head.Write(p[:n]); err != nil {
		return 0, err
	}
	return len(p), c.tail.write(p[n:])
}

// Data returns what was kept and the number of bytes left out of the middle.
// Nothing may be written afterwards.
func (c *Capped) Data() (kept abi.Data, omitted int64) {
	if c.tail.written == 0 {
		return c.head.Data(), 0
	}
	tail := c.tail.data()
	return abi.Join(c.head.Data(), tail), c.tail.written - tail.Len()
}

// ring keeps the last size bytes written, in a file if they are many.
type ring struct {
	size, written int64
	mem           []byte
	file          *os.File
}

func (r *ring) write(p []byte) (err error) {
	if extra := int64(len(p)) - r.size; extra > 0 {
		p, r.written = p[extra:], r.written+extra
	}
	for len(p) > 0 && err == nil {
		at := r.written % r.size
		n := min(int64(len(p)), r.size-at)
		err = r.writeAt(p[:n], at)
		p, r.written = p[n:], r.written+n
	}
	return err
}

func (r *ring) writeAt(p []byte, at int64) (err error) {
	if r.size <= spillAt {
		if r.mem == nil {
			r.mem = make([]byte, r.size)
		}
		copy(r.mem[at:], p)
		return nil
	}
	if r.file == nil {
		if r.file, err = tempFile(); err != nil {
			return err
		}
	}
	_, err = r.file.WriteAt(p, at)
	return err
}

func (r *ring) data() abi.Data {
	all := FromBytes(r.mem)
	if r.file != nil {
		all = FromReaderAt(r.file, r.size)
	}
	if r.size == 0 || r.written <= r.size {
		return all.Slice(0, r.written)
	}
	at := r.written % r.size
	return abi.Join(all.Slice(at, r.size), all.Slice(0, at))
}
