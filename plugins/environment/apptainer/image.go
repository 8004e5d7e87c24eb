package main

import (
	"cmp"
	"context"
	_ "embed"
	"path"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// image is one that Apptainer can run.
type image struct {
	mu   sync.Mutex // guards the rest
	path string
	// config is a Docker image's, which Apptainer itself applies only in part.
	config struct {
		Entrypoint, Env []string
		WorkingDir      string
	}
}

// convert prints the path of an image that can be run, and then its config.
//
//go:embed sh/convert.sh
var convert string

// source returns a name as "apptainer build" takes it. Only the operator names the host's files: a task that could
// would read them.
func (a *apptainer) source(name, dir string) (string, error) {
	transport, _, _ := strings.Cut(name, ":")
	isPath := strings.HasPrefix(name, "/") || strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".sif")
	isLocal := isPath || strings.HasSuffix(transport, "-archive") || transport == "docker-daemon" || transport == "oci"
	switch {
	case isLocal && name != a.Image && path.Dir(name) != dir:
		return "", abi.Errorf(abi.StartFailed, "a task names the image %s, which is not in image_dir", name)
	case isLocal, strings.HasPrefix(name, "docker://"), name == a.Image && strings.Contains(name, "://"):
		return name, nil
	}
	return "docker://" + name, nil
}

func (a *apptainer) image(ctx context.Context, name, platform string) (*image, error) {
	entry, _ := a.images.LoadOrStore(name+" "+platform, &image{})
	found := entry.(*image)
	found.mu.Lock()
	defer found.mu.Unlock()
	if found.path != "" {
		return found, nil
	}
	dir := cmp.Or(a.ImageDir, guest.Cache())
	source, err := a.source(name, dir)
	if err != nil {
		return nil, err
	}
	_, arch, _ := strings.Cut(platform, "/")
	printed, err := a.run(ctx, a.script(convert, dir, source, arch))
	if err != nil {
		return nil, err
	}
	text, err := guest.Read(ctx, printed)
	file, config, _ := strings.Cut(text, "\n")
	if err == nil && strings.TrimSpace(config) != "" {
		err = guest.ReadJSON(ctx, abi.Text(config), &found.config)
	}
	if err == nil {
		found.path = file
	}
	return found, err
}
