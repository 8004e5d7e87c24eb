package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// Under localhost, neither Docker nor Podman takes these for images of a public registry.
const (
	buildRepository = "localhost/paddock-build"
	snapshotPrefix  = "localhost/paddock-snapshot:"
)

func (d *docker) Build(ctx context.Context, b abi.Build) (abi.Image, error) {
	return d.Program.Build(ctx, buildRepository, b)
}

// Resolve asks only the daemon, whose image a new container would start from.
func (d *docker) Resolve(ctx context.Context, image abi.Image) (abi.Image, error) {
	id, err := d.do(ctx, "image", "inspect", "--format", "{{.Id}}", "--", image.Image)
	if errors.Is(err, abi.Gone) || errors.Is(err, abi.Internal) {
		return image, abi.Errorf(abi.NotFound, "%v", err)
	}
	image.Digest = imageDigest(id)
	return image, err
}

// imageDigest spells an image's id as Docker does. Podman leaves the algorithm out.
func imageDigest(id string) string { return "sha256:" + strings.TrimPrefix(id, "sha256:") }

func (d *docker) Snapshot(ctx context.Context, h abi.Handle) (abi.Snapshot, error) {
	saved := abi.Snapshot{Snapshot: fmt.Sprintf("%s%016x", snapshotPrefix, rand.Uint64())}
	described, err := d.describe(ctx, h.Handle)
	if err != nil {
		return saved, err
	}
	// An image hands its labels on, and its containers would pass for this one.
	args := []string{"commit"}
	for _, box := range described {
		for key := range box.Labels {
			if strings.Trim(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789./_-") == "" {
				args = append(args, `--change=LABEL `+key+`=""`)
			}
		}
	}
	_, err = d.run(ctx, abi.Process{Argv: append(args, "--", h.Handle, saved.Snapshot)})
	return saved, err
}

func (d *docker) DeleteSnapshot(ctx context.Context, s abi.Snapshot) error {
	if !strings.HasPrefix(s.Snapshot, snapshotPrefix) {
		return abi.Errorf(abi.Invalid, "%s is not a snapshot of Paddock's", s.Snapshot)
	}
	_, err := d.do(ctx, "rmi", "--", s.Snapshot)
	return cli.Unless(err, "no such image", "image not known")
}

func (d *docker) DeleteImage(ctx context.Context, image abi.Image) error {
	_, err := d.do(ctx, "rmi", "--", image.Image)
	return cli.Unless(err, "no such image", "image not known", "is using", "in use", "being used")
}
