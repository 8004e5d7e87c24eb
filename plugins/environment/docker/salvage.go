package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// Salvage copies out of a container that has exited, and is not being removed.
func (d *docker) Salvage(ctx context.Context, req abi.Download) (abi.Data, error) {
	status, err := d.inspect(ctx, req.Handle, "{{.State.Status}}")
	if err != nil {
		return abi.Data{}, err
	}
	if status == "removing" || status == "dead" {
		return abi.Data{}, abi.Errorf(abi.Gone, "the container %s is being removed", req.Handle)
	}
	packed, err := d.run(ctx,
		abi.Process{Argv: []string{"cp", "--", req.Handle + ":" + req.Path + "/.", "-"}, MaxOutput: req.MaxBytes + 1})
	switch {
	case cli.Says(err, "could not find the file", "no such container:path", "could not be found on container",
		"not a directory"):
		return abi.Data{}, abi.Errorf(abi.NotFound, "%s: no such directory", req.Path)
	case packed.Len() > req.MaxBytes:
		return abi.Data{}, abi.Errorf(abi.TooLarge, "%s: larger than the limit of %d bytes", req.Path, req.MaxBytes)
	}
	return packed, err
}
