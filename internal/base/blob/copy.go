package blob

import (
	"context"
	"io"
	"sync"
)

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Copy is like io.Copy, but holds a large buffer only once src has shown that
// it has much to give. Thousands of copies may be waiting at once.
func Copy(dst io.Writer, src io.Reader) (written int64, err error) {
	buf := make([]byte, 1<<10)
	for grown := false; ; {
		n, readErr := src.Read(buf)
		if n > 0 {
			n, err := dst.Write(buf[:n])
			written += int64(n)
			if err != nil {
				return written, err
			}
		}
		switch {
		case readErr == io.EOF:
			return written, nil
		case readErr != nil:
			return written, readErr
		case n == len(buf) && !grown:
			large := buffers.Get().(*[256 << 10]byte)
			defer buffers.Put(large)
			buf, grown = large[:], true
		}
	}
}

// Until returns a reader of r that fails once ctx is done.
func Until(ctx context.Context, r io.Reader) io.Reader { return until{ctx, r} }

type until struct {
	ctx context.Context
	r   io.Reader
}

func (u until) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.r.Read(p)
}
