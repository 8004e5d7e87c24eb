package plugin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
)

// ModulePath is the module that plugins import the ABI and the kit from.
const ModulePath = "github.com/paddock-run/paddock"

// Sources are Go files, by their names in a module.
type Sources map[string][]byte

// Add adds the files under dir, but not tests, as if dir were at prefix/dir.
func (s Sources) Add(fsys fs.FS, dir, prefix string) error {
	return fs.WalkDir(fsys, dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, "_test.go") && entry.Name() != "manifest.json" {
			s[path.Join(prefix, name)], err = fs.ReadFile(fsys, name)
		}
		return err
	})
}

// Needed returns the files that building a package reads: its own, and those of the packages
// that it imports. So a change to the kit has only the plugins that it touches built again.
func (s Sources) Needed(pkg string) Sources {
	packages := map[string]bool{}
	for name := range s {
		packages[path.Dir(name)] = packages[path.Dir(name)] || path.Ext(name) == ".go"
	}
	files := map[string][]string{} // by package
	for name := range s {
		owner := path.Dir(name) // what a package embeds lies under it
		for owner != "." && !packages[owner] {
			owner = path.Dir(owner)
		}
		files[owner] = append(files[owner], name)
	}
	needed := Sources{}
	seen := []string{".", pkg}
	for i := 0; i < len(seen); i++ {
		for _, name := range files[seen[i]] {
			needed[name] = s[name]
			for _, rest := range bytes.Split(s[name], []byte(`"`+ModulePath+"/"))[1:] {
				if imported, _, _ := bytes.Cut(rest, []byte(`"`)); !slices.Contains(seen, string(imported)) {
					seen = append(seen, string(imported))
				}
			}
		}
	}
	return needed
}

// Kit returns the module that a plugin builds against: the ABI and the guest kit.
func Kit() (Sources, error) {
	s := Sources{"go.mod": []byte("module " + ModulePath + "\n\ngo 1.26.0\n")}
	return s, s.Add(abi.Source, ".", "abi")
}

// Write puts the files in a directory.
func (s Sources) Write(dir string) error {
	for name, content := range s {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// Digest identifies the files' names and content.
func (s Sources) Digest() string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(s)) {
		_, _ = fmt.Fprintf(hash, "%s\x00%d\x00", name, len(s[name]))
		hash.Write(s[name])
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// NoGoTelemetry is the variable that keeps the go command from starting its
// telemetry process, which outlives it and writes to the user's config directory.
const NoGoTelemetry = "GO_TELEMETRY_CHILD=2"

// Go runs the user's Go toolchain in dir, set up to build for WebAssembly.
func Go(ctx context.Context, dir string, args ...string) error {
	// A module is the same wherever it is built. The rest takes a fifth off a first build.
	return GoFor(ctx, "wasip1/wasm", "-trimpath -gcflags=all=-dwarf=false", dir, args...)
}

// GoFor is [Go] for any platform, such as "linux/arm64", with flags for every command.
func GoFor(ctx context.Context, platform, flags, dir string, args ...string) error {
	system, processor, _ := strings.Cut(platform, "/")
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+processor, "GOAMD64=", "GOARM64=", "CGO_ENABLED=0",
		"GOWORK=off", "GO111MODULE=on", NoGoTelemetry, "GOFLAGS=-buildvcs=false "+flags, "GOGC=400")
	output, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("that needs Go 1.26 or later on PATH; a release archive has its parts ready made")
	case err != nil:
		return fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(output))
	}
	return nil
}

// Compile builds the main package pkg of the module in dir.
func Compile(ctx context.Context, dir, pkg string) ([]byte, error) {
	out, err := os.MkdirTemp("", "paddock-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(out) }()
	name := filepath.Join(out, "plugin.wasm")
	if err := Go(ctx, dir, "build", "-buildmode=c-shared", "-ldflags=-s -w", "-o", name, pkg); err != nil {
		return nil, err
	}
	module, err := os.ReadFile(name)
	return wasm.Compact(module), err
}

// Module returns a plugin's WebAssembly, building a built-in if need be, and a
// key that changes when that does.
func (c *Catalog) Module(ctx context.Context, p *Plugin) (module []byte, key string, err error) {
	if !p.IsBuiltin() {
		// What runs must be what was granted.
		if module, err = readModule(p.Path); err == nil && digest(module) != p.Digest {
			err = fmt.Errorf("%s changed while it was being loaded", p.Path)
		}
		return module, p.Digest, err
	}
	dir := path.Join(string(p.Kind), p.ID)
	sources, err := Kit()
	if err == nil {
		err = sources.Add(c.Builtins, dir, "plugins")
	}
	if _, statErr := fs.Stat(c.Builtins, "internal"); err == nil && statErr == nil {
		err = sources.Add(c.Builtins, "internal", "plugins")
	}
	if err != nil {
		return nil, "", err
	}
	sources = sources.Needed("plugins/" + dir)
	key = p.ID + "-" + sources.Digest()
	if module, err = fs.ReadFile(c.Builtins, path.Join("prebuilt", dir+".wasm")); err == nil {
		return module, key, nil
	}
	cache, err := c.Home.Cache()
	if err != nil {
		return nil, "", err
	}
	name := filepath.Join(cache, "builtin", key)
	if module = disk.ReadChecked(name); module == nil {
		if module, err = c.build(ctx, sources, dir, name); err != nil {
			return nil, "", fmt.Errorf("build the %s: %w", p, err)
		}
	}
	return module, key, nil
}

func (c *Catalog) build(ctx context.Context, sources Sources, dir, name string) ([]byte, error) {
	c.announced.Do(func() { c.Log.Info().Msg("building built-in plugins, each the first time that it is needed") })
	lock, err := disk.WaitLock(ctx, name+".lock", disk.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if module := disk.ReadChecked(name); module != nil {
		return module, nil
	}
	tree, err := os.MkdirTemp("", "paddock-source-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(tree) }()
	if err := sources.Write(tree); err != nil {
		return nil, err
	}
	// Builds that start together would each compile the standard library.
	kitLock, err := disk.WaitLock(ctx, filepath.Join(filepath.Dir(name), "kit.lock"), disk.Exclusive)
	if err != nil {
		return nil, err
	}
	err = Go(ctx, tree, "build", "./abi/guest")
	kitLock.Release()
	if err != nil {
		return nil, err
	}
	module, err := Compile(ctx, tree, "./plugins/"+dir)
	if err != nil {
		return nil, err
	}
	return module, disk.WriteChecked(name, module)
}
