package sandbox

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/archive"
)

type build struct {
	turn  Limiter // guards image
	image string
}

// Build returns the image made from the Dockerfile in dir. Trials that want the
// same content wait for one build.
func (p *Provider) Build(ctx context.Context, fsys fs.FS, dir, platform string) (string, error) {
	fsys, err := archive.BuildContext(fsys, dir)
	if err != nil {
		return "", abi.Errorf(abi.StartFailed, "build the image: %v", err)
	}
	digest, err := archive.Digest(fsys, dir)
	if err != nil {
		return "", err
	}
	entry, _ := p.builds.LoadOrStore(digest+platform, &build{turn: make(Limiter, 1)})
	b := entry.(*build)
	leave, err := b.turn.Enter(ctx)
	if err != nil {
		return "", err
	}
	defer leave()
	if b.image != "" {
		return b.image, nil
	}
	packed, err := archive.Pack(fsys, dir)
	if err != nil {
		return "", err
	}
	var built abi.Image
	if err := p.callWith(ctx, abi.FeatureBuilds, abi.CallBuild, abi.Build{Context: packed, Digest: digest, Platform: platform}, &built); err != nil {
		return "", fmt.Errorf("build the image: %w", startFailure(err))
	}
	b.image = built.Image
	return b.image, nil
}
