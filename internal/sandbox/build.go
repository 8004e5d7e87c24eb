package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
)

type build struct {
	turn  Limiter // guards the rest
	image string
	bases []abi.Image
	// refusal is set once the builder has said that it cannot build this at all.
	refusal error
}

// Build returns the image made from the Dockerfile in dir, and those that it
// starts from. Trials that want the same content wait for one build.
func (p *Provider) Build(
	ctx context.Context, fsys fs.FS, dir, platform string, recipe abi.Recipe,
) (image string, bases []abi.Image, err error) {
	fsys, err = archive.BuildContext(fsys, dir)
	if err != nil {
		return "", nil, abi.Errorf(abi.StartFailed, "build the image: %v", err)
	}
	digest, err := archive.Digest(fsys, dir)
	if err != nil {
		return "", nil, err
	}
	if !recipe.IsPlain() {
		digest += fmt.Sprintf(" %q", recipe)
	}
	entry, _ := p.builds.LoadOrStore(digest+platform, &build{turn: make(Limiter, 1)})
	b := entry.(*build)
	leave, err := b.turn.Enter(ctx)
	if err != nil {
		return "", nil, err
	}
	defer leave()
	if b.refusal != nil {
		return "", nil, b.refusal
	}
	if b.image == "" {
		err = p.build(ctx, b, fsys, dir, abi.Build{Digest: digest, Platform: platform, Recipe: recipe})
	}
	if errors.Is(err, abi.Unsupported) {
		b.refusal = err
	}
	return b.image, b.bases, err
}

func (p *Provider) build(ctx context.Context, b *build, fsys fs.FS, dir string, req abi.Build) (err error) {
	file := path.Join(dir, cmp.Or(req.Recipe.File, "Dockerfile"))
	dockerfile, _ := fs.ReadFile(fsys, file) // the builder reports a missing one
	b.bases = nil
	for _, name := range basesIn(string(dockerfile)) {
		b.bases = append(b.bases, abi.Image{Image: name})
	}
	if err := p.resolveAll(ctx, b.bases); err != nil {
		return err
	}
	// What was built on a base that has since changed must not be used again.
	req.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, req.Digest, b.bases)))
	if req.Context, err = archive.Pack(fsys, dir); err != nil {
		return err
	}
	var built abi.Image
	if err := p.callWith(ctx, abi.FeatureBuilds, abi.CallBuild, req, &built); err != nil {
		return fmt.Errorf("build the image: %w", startFailure(err))
	}
	if err := p.resolveAll(ctx, b.bases); err != nil { // the build may have pulled some
		return err
	}
	b.image = built.Image
	return nil
}

// resolveAll fills in the digests that are missing, as far as they are known.
func (p *Provider) resolveAll(ctx context.Context, images []abi.Image) (err error) {
	for i := 0; i < len(images) && err == nil; i++ {
		if images[i].Digest == "" {
			images[i].Digest, err = p.Resolve(ctx, images[i].Image)
		}
	}
	return err
}

// Resolve returns the digest that an image's name now stands for. It is empty if
// the provider cannot say.
func (p *Provider) Resolve(ctx context.Context, name string) (digest string, err error) {
	var image abi.Image
	err = p.call(ctx, abi.CallResolve, abi.Image{Image: name}, &image)
	if errors.Is(err, abi.Unsupported) || errors.Is(err, abi.NotFound) {
		return "", nil
	}
	return image.Digest, err
}

var instruction = regexp.MustCompile(
	`(?im)^[ \t]*(?:ARG[ \t]+(\w+)=["']?([^\s"']*)|FROM(?:[ \t]+--\S+)*[ \t]+(\S+)(?:[ \t]+AS[ \t]+(\S+))?)`)

// basesIn returns the images that a Dockerfile's stages start from.
func basesIn(dockerfile string) (bases []string) {
	args, known := map[string]string{}, []string{"", "scratch"}
	for _, m := range instruction.FindAllStringSubmatch(strings.TrimPrefix(dockerfile, "\uFEFF"), -1) {
		arg, value, from, stage := m[1], m[2], m[3], m[4]
		if _, set := args[arg]; !set {
			args[arg] = value
		}
		from = os.Expand(from, func(name string) string { return args[name] })
		if !slices.Contains(known, strings.ToLower(from)) {
			bases = append(bases, from)
		}
		known = append(known, strings.ToLower(from), strings.ToLower(stage))
	}
	return bases
}
