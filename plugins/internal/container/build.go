package container

import (
	"context"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// name returns that of a build's image in a repository. It stands for the content.
func name(ctx context.Context, repository string, b *abi.Build) (abi.Image, error) {
	key, err := guest.SHA256(ctx, abi.Text(b.Digest+" "+b.Platform))
	if err != nil {
		return abi.Image{}, err
	}
	return abi.Image{Image: repository + ":" + key[:32]}, nil
}

// Build gives the daemon a build's image, under a repository's name, unless it has that already.
func (d Docker) Build(ctx context.Context, repository string, b abi.Build) (abi.Image, error) {
	built, err := name(ctx, repository, &b)
	if err != nil {
		return built, err
	}
	if _, err := d.Do(ctx, "image", "inspect", "--format", "{{.Id}}", built.Image); err == nil {
		return built, nil
	}
	args := []string{"build", "--quiet", "--force-rm", "--tag=" + built.Image}
	options := map[string]string{"platform": b.Platform, "file": b.Recipe.File, "target": b.Recipe.Target}
	for option, value := range options {
		if value != "" {
			args = append(args, "--"+option+"="+value)
		}
	}
	for name, value := range b.Recipe.Args {
		args = append(args, "--build-arg="+name+"="+value)
	}
	_, err = d.Run(ctx, abi.Process{Argv: append(args, "-"), Stdin: b.Context, MaxOutput: 64 << 10})
	if err == nil || ctx.Err() != nil {
		return built, err
	}
	// The message has the Dockerfile's own output, which is no guide to the code.
	if _, down := d.Do(ctx, "version"); down != nil {
		return built, down
	}
	// To the old builder, a here-document or a new flag is a mistake of syntax.
	isMisread := cli.Says(err, "legacy builder") && cli.Says(err, "parse error", "unknown flag")
	if isMisread || cli.Says(err, "requires buildkit", "buildx component is missing") {
		return built, abi.Errorf(abi.Unsupported,
			"this Dockerfile needs BuildKit: install Docker's buildx plugin, and leave DOCKER_BUILDKIT unset: %v", err)
	}
	return built, abi.Errorf(abi.StartFailed, "%v", err)
}

// Publish sees that a registry's repository has a build's image, for a provider that can only pull.
func (d Docker) Publish(ctx context.Context, repository string, b abi.Build) (abi.Image, error) {
	built, err := name(ctx, repository, &b)
	if err != nil {
		return built, err
	}
	look := []string{"manifest", "inspect"}
	host, _, _ := strings.Cut(strings.ReplaceAll(repository, "/", ":"), ":")
	if host == "localhost" || host == "127.0.0.1" { // which the daemon itself reaches without TLS
		look = append(look, "--insecure")
	}
	if _, err := d.Do(ctx, append(look, built.Image)...); err == nil {
		return built, nil
	}
	if _, err := d.Build(ctx, repository, b); err != nil {
		return built, err
	}
	guest.Infof(ctx, "pushing the image %s", built.Image)
	_, err = d.Run(ctx, abi.Process{Argv: []string{"push", "--quiet", built.Image}})
	if cli.Says(err, "denied", "unauthorized", "no basic auth credentials") {
		err = abi.Errorf(abi.Unauthorized, "%v; run %s login", err, d)
	}
	return built, err
}
