package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
)

// CopyTo copies a file or directory to the same path in another sandbox.
func (b *Box) CopyTo(ctx context.Context, t Take, other *Box) error {
	got, err := b.Read(ctx, b.request(t))
	switch {
	case err != nil:
		return err
	case got.isDir():
		return other.unpack(ctx, got.Data, t.Path, false)
	}
	return other.Upload(ctx, abi.File{Path: t.Path, Data: got.Data, Mode: uint32(got.mode())})
}

// CopyConfined is CopyTo for what the other sandbox must not trust: it copies
// only what [archive.Confine] keeps, and takes a link to a file for no file.
func (b *Box) CopyConfined(ctx context.Context, t Take, other *Box) error {
	req, dest := b.request(t), other.Abs(t.Path)
	req.Packed = true
	got, err := b.Read(ctx, req)
	if err != nil {
		return err
	}
	if !got.isDir() {
		dest = path.Dir(dest)
	}
	confined, err := archive.Confine(got.Data, cmp.Or(t.MaxBytes, DefaultMaxDownload))
	if err == nil && !got.isDir() {
		err = archive.HoldsOnly(confined, path.Base(b.Abs(t.Path)))
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", b.Abs(t.Path), err)
	}
	return other.unpack(ctx, confined, dest, false)
}
