package sandbox

import (
	"context"

	"github.com/paddock-run/paddock/abi"
)

// CopyTo copies a file or directory to the same path in another sandbox.
func (b *Box) CopyTo(ctx context.Context, t Take, other *Box) error {
	got, err := b.take(ctx, t)
	switch {
	case err != nil:
		return err
	case got.isDir:
		return other.unpack(ctx, got.Data, t.Path)
	}
	return other.Upload(ctx, abi.File{Path: t.Path, Data: got.Data, Mode: uint32(got.mode)})
}
