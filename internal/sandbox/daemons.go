package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// DaemonPlatforms are those for which a release has the daemon ready made.
var DaemonPlatforms = []string{"linux/amd64", "linux/arm64"}

// buildable are the others for which it can be built.
var buildable = []string{"darwin/amd64", "darwin/arm64", "linux/ppc64le", "linux/riscv64", "linux/s390x"}

// DaemonName returns that of the daemon's file for a platform, among a release's parts.
func DaemonName(platform string) string { return "paddockd-" + strings.ReplaceAll(platform, "/", "-") }

// Daemons has the daemon's program for each platform. It is safe for concurrent use.
type Daemons struct {
	Catalog *plugin.Catalog
	loaded  sync.Map // platform to program
}

type program struct {
	path    string
	content []byte
}

// load builds a program on first use, and keeps it in the cache by the content of its source.
func (d *Daemons) load(ctx context.Context, platform string) (program, error) {
	if p, ok := d.loaded.Load(platform); ok {
		return p.(program), nil
	}
	if !slices.Contains(DaemonPlatforms, platform) && !slices.Contains(buildable, platform) {
		return program{}, abi.Errorf(abi.StartFailed, "the sandbox is %.40q, and Paddock's daemon runs only on %s",
			platform, strings.Join(slices.Concat(DaemonPlatforms, buildable), ", "))
	}
	sources, err := daemonSources()
	cache, cacheErr := d.Catalog.Home.Cache()
	if err := errors.Join(err, cacheErr); err != nil {
		return program{}, err
	}
	p := program{path: filepath.Join(cache, "builtin", DaemonName(platform)+"-"+sources.Digest())}
	lock, err := disk.WaitLock(ctx, p.path+".lock", disk.Exclusive)
	if err != nil {
		return program{}, err
	}
	defer lock.Release()
	if p, ok := d.loaded.Load(platform); ok {
		return p.(program), nil
	}
	if p.content = disk.ReadChecked(p.path); p.content == nil {
		if p.content, err = d.build(ctx, platform); err != nil {
			return program{}, fmt.Errorf("build the daemon for %s sandboxes: %w", platform, err)
		}
		err = disk.WriteChecked(p.path, p.content)
	}
	// A program's loader passes over the checksum at its end.
	if err = errors.Join(err, os.Chmod(p.path, 0o755)); err == nil {
		d.loaded.Store(platform, p)
	}
	return p, err
}

func (d *Daemons) build(ctx context.Context, platform string) ([]byte, error) {
	if d.Catalog.Builtins != nil {
		if content, err := fs.ReadFile(d.Catalog.Builtins, "prebuilt/"+DaemonName(platform)); err == nil {
			return content, nil
		}
	}
	d.Catalog.Log.Info().Msgf("building the daemon for %s sandboxes, once", platform)
	// With no flags, Go has most of it in its cache from building the host.
	content, err := BuildDaemon(ctx, platform, "")
	if err != nil && ctx.Err() == nil {
		err = abi.Errorf(abi.BadSettings, "%v", err) // every other sandbox would fail so
	}
	return content, err
}

const daemonPackage = "internal/sandbox/paddockd"

var daemonSources = sync.OnceValues(func() (plugin.Sources, error) {
	s, err := plugin.Kit()
	err = errors.Join(err, s.Add(base.Source, ".", "internal/base"), s.Add(paddockd.Source, ".", daemonPackage))
	delete(s, "abi/source.go") // which embeds the guest kit
	return s.Needed(daemonPackage + "/main"), err
})

// BuildDaemon builds the daemon from the source that the host holds, with flags for Go.
func BuildDaemon(ctx context.Context, platform, flags string) ([]byte, error) {
	sources, err := daemonSources()
	if err != nil {
		return nil, err
	}
	tree, err := os.MkdirTemp("", "paddock-source-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(tree) }()
	if err := sources.Write(tree); err != nil {
		return nil, err
	}
	err = plugin.GoFor(ctx, platform, flags, tree, "build", "-ldflags=-s -w", "-o", "paddockd",
		"./"+daemonPackage+"/main")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(tree, "paddockd"))
}
