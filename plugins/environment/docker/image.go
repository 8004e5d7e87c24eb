package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Under localhost, neither Docker nor Podman takes these for images of a public registry.
const (
	buildPrefix    = "localhost/paddock-build:"
	snapshotPrefix = "localhost/paddock-snapshot:"
)

// Build names an image after its context, and builds it only if it is not there.
func (d *docker) Build(ctx context.Context, b abi.Build) (abi.Image, error) {
	key, err := guest.SHA256(ctx, abi.Text(b.Digest+" "+b.Platform))
	if err != nil {
		return abi.Image{}, err
	}
	built := abi.Image{Image: buildPrefix + key[:32]}
	if _, err := d.do(ctx, "image", "inspect", "--format", "{{.Id}}", built.Image); err == nil {
		return built, nil
	}
	args := append([]string{"build", "--quiet", "--force-rm", "--tag=" + built.Image}, platform(b.Platform)...)
	args = withOption(withOption(args, "file", b.Recipe.File), "target", b.Recipe.Target)
	for name, value := range b.Recipe.Args {
		args = append(args, "--build-arg="+name+"="+value)
	}
	_, err = d.run(ctx, abi.Process{Argv: append(args, "-"), Stdin: b.Context, MaxOutput: 64 << 10})
	if err == nil || ctx.Err() != nil {
		return built, err
	}
	// The message has the Dockerfile's own output, which is no guide to the code.
	if _, down := d.Probe(ctx); down != nil {
		return built, down
	}
	return built, abi.Errorf(abi.StartFailed, "%v", err)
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
	return unless(err, "no such image", "image not known")
}

func (d *docker) DeleteImage(ctx context.Context, image abi.Image) error {
	_, err := d.do(ctx, "rmi", "--", image.Image)
	return unless(err, "no such image", "image not known", "is using", "in use", "being used")
}
