package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Pack says how to make, on the host, a directory in which a program runs with no network and no runtime of
// the image's.
type Pack struct {
	Npm   []string `json:"npm"`
	PyPI  []string `json:"pypi"`
	Conda []string `json:"conda"`
	Start string   `json:"start"`
}

//go:embed sh/pack.sh
var packScript string

// exitNoTool is how packScript says that the host lacks the program that it names.
const exitNoTool = 69

// cpus are npm's names for the platforms that can be packed for.
var cpus = map[string]string{"Linux x86_64": "x64", "Linux aarch64": "arm64"}

// packed returns the host's directory of the program for a platform, as uname prints that. It is [abi.Unsupported]
// if there can be none. Trials take turns, so that only the first makes it.
func (a *Agent) packed(ctx context.Context, platform string) (dir string, err error) {
	pack := a.preset.Pack
	if pack.Start == "" || cpus[platform] == "" {
		return "", abi.Errorf(abi.Unsupported, "it cannot be packed for %.40s", platform)
	}
	v := values{"CPU": cpus[platform], "VERSION": a.version()}
	env := map[string]string{
		"npm": v.expand(strings.Join(pack.Npm, " ")), "pypi": v.expand(strings.Join(pack.PyPI, " ")),
		"conda": v.expand(strings.Join(pack.Conda, " ")), "program": path.Base(a.preset.Program),
		"launcher": "#!/bin/sh\nexec " + pack.Start + ` "$@"`,
	}
	digest := sha256.Sum256(fmt.Append(nil, platform, env, packScript))
	dir = path.Join(guest.Cache(), fmt.Sprintf("%s-%s-%.8x", a.Preset, v["CPU"], digest))

	a.packing.Lock()
	defer a.packing.Unlock()
	if _, err := guest.Stat(ctx, dir); err == nil || ctx.Err() != nil {
		return dir, ctx.Err()
	}
	if failure, ok := a.failures[dir]; ok && time.Since(failure.at) < retryAfter {
		return "", failure.err
	}
	if err = a.pack(ctx, dir, platform, env); errors.Is(err, abi.Unsupported) {
		a.failures = map[string]packFailure{dir: {err, time.Now()}}
	}
	return dir, err
}

// packFailure stands for retryAfter, lest each trial wait its turn to fail alike.
type packFailure struct {
	err error
	at  time.Time
}

const retryAfter = 5 * time.Minute

func (a *Agent) pack(ctx context.Context, dir, platform string, env map[string]string) error {
	guest.Warnf(ctx, "packing %s for %s, once", a.Preset, platform)
	res, err := guest.Run(ctx, abi.Process{
		Argv: []string{"/bin/sh", "-c", packScript, "sh", dir, strings.TrimPrefix(platform, "Linux ")}, Env: env,
	})
	switch {
	case err != nil || res.Canceled:
		return cmp.Or(err, context.Canceled)
	case res.ExitCode == exitNoTool:
		return abi.Errorf(abi.Unsupported, "packing it takes %s, which this machine lacks",
			guest.Excerpt(ctx, res.Stderr))
	case res.ExitCode != 0:
		return abi.Errorf(abi.Unsupported, "packing it failed: %s", guest.Excerpt(ctx, res.Stderr))
	}
	return nil
}
