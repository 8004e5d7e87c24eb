package main

import (
	"context"
	_ "embed"
	"path"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/hostdir"
)

// pack prints an archive of the directory $2 under the root $1. The way there may
// have no link in it, since a link would be read as one of the host's.
//
//go:embed sh/pack.sh
var pack string

const exitNotFound = 71 // of pack

// Salvage reads the sandbox's files from the host, once nothing is left that could change them.
func (b *bwrap) Salvage(ctx context.Context, d abi.Download) (abi.Data, error) {
	if err := hostdir.Check(ctx, path.Join(d.Handle, hostdir.Control)); err != nil {
		return abi.Data{}, err
	}
	if _, err := guest.Signal(ctx, d.Handle, "KILL"); err != nil {
		return abi.Data{}, err
	}
	argv := []string{"/bin/sh", "-c", pack, "sh", path.Join(d.Handle, "root"), path.Clean(d.Path)}
	res, err := guest.Run(ctx, abi.Process{Argv: argv, MaxOutput: d.MaxBytes})
	switch {
	case err != nil:
	case res.Canceled:
		err = context.Canceled
	case res.ExitCode == exitNotFound:
		err = abi.Errorf(abi.NotFound, "%s: no such directory", d.Path)
	case res.ExitCode != 0:
		err = abi.Errorf(abi.Internal, "%s", guest.Excerpt(ctx, res.Stderr))
	case res.StdoutOmitted > 0:
		err = abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", d.Path, d.MaxBytes)
	}
	return res.Stdout, err
}
