package sandbox

import (
	"cmp"
	"context"
	"errors"

	"github.com/paddock-run/paddock/abi"
)

// Salvage is [Box.Export] for a sandbox that has stopped. It is [abi.Gone] if the
// provider has nothing left of it, or no way to say.
func (b *Box) Salvage(ctx context.Context, dir string, maxBytes int64) (packed abi.Data, err error) {
	req := abi.Download{Handle: b.Handle, Path: b.Abs(dir), MaxBytes: min(cmp.Or(maxBytes, DefaultMaxDownload), maxOutput)}
	if err = b.provider.call(ctx, abi.CallSalvage, req, &packed); errors.Is(err, abi.Unsupported) {
		err = abi.Errorf(abi.Gone, "the sandbox %s has stopped", b.Handle)
	}
	return packed, err
}
