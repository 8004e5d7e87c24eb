// Dist makes the release archives and their checksums. Run it from the top of
// the repository:
//
//	go run ./internal/cmd/dist -version v1.2.3
//
// Each archive holds a binary with the built-in plugins and the daemon ready made,
// so that it needs neither Go nor a network. Each wheel holds that and the Python client.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the release's `name` (default from git describe)")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64",
		"build for these, as `OS/ARCH,...`")
	out := flag.String("out", "dist", "write to this `directory`")
	flag.Parse()
	if *version == "" {
		described, _ := exec.Command("git", "describe", "--tags", "--always", "--dirty").Output() // there may be no git
		*version = cmp.Or(strings.TrimSpace(string(described)), "devel")
	}
	if err := dist(context.Background(), *version, strings.Split(*platforms, ","), *out); err != nil {
		log.Fatal("dist: ", err)
	}
}

func dist(ctx context.Context, version string, platforms []string, out string) error {
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(version) {
		return fmt.Errorf("the version %q may hold only letters, digits and ._+-", version)
	}
	for _, platform := range platforms {
		if !regexp.MustCompile(`^(linux|darwin)/\w+$`).MatchString(platform) {
			return fmt.Errorf("expected a platform such as linux/amd64 or darwin/arm64, got %q", platform)
		}
	}
	work, err := os.MkdirTemp("", "paddock-dist-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	overlay, err := prebuild(ctx, work)
	if err != nil {
		return err
	}
	archives, sums := plugin.Sources{}, []byte(nil)
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		name, binary := fmt.Sprintf("paddock-%s-%s-%s", version, goos, goarch), filepath.Join(work, "paddock")
		log.Print("building ", name)
		build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-tags=prebuilt",
			"-overlay="+overlay,
			"-ldflags=-s -w -X "+plugin.ModulePath+"/internal/app.version="+version, "-o", binary, "./cmd/paddock")
		build.Env, build.Stderr = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return fmt.Errorf("build for %s: %w", platform, err)
		}
		archive, err := pack(name, binary)
		if err != nil {
			return err
		}
		archives[name+".tar.gz"] = archive
		if _, err := os.Stat(client); err == nil && wheelTags[platform] != "" { // the runner's image has no client
			name, content, err := wheel(client, binary, wheelTags[platform])
			if err != nil {
				return err
			}
			archives[name] = content
		}
	}
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archives[name]), name)
	}
	archives["SHA256SUMS"] = sums
	return archives.Write(out)
}

// prebuild builds each built-in, and the daemon, in work, and returns an overlay that shows them
// to the compiler under plugins/prebuilt. The checkout is not touched, so no
// later build can pick a stale one up.
func prebuild(ctx context.Context, work string) (overlay string, err error) {
	builtins, problems := (&plugin.Catalog{Builtins: os.DirFS("plugins")}).List()
	if builtins == nil || problems != nil {
		return "", cmp.Or(errors.Join(problems...), errors.New("run this from the top of the repository"))
	}
	files, replace := plugin.Sources{}, map[string]string{}
	for _, p := range builtins {
		log.Print("building the ", p)
		dir := string(p.Kind) + "/" + p.ID
		if files[dir+".wasm"], err = plugin.Compile(ctx, ".", "./plugins/"+dir); err != nil {
			return "", err
		}
		replace["plugins/prebuilt/"+dir+".wasm"] = filepath.Join(work, dir+".wasm")
	}
	for _, platform := range sandbox.DaemonPlatforms {
		log.Print("building the daemon for ", platform)
		name := sandbox.DaemonName(platform)
		if files[name], err = sandbox.BuildDaemon(ctx, platform, "-trimpath"); err != nil {
			return "", err
		}
		replace["plugins/prebuilt/"+name] = filepath.Join(work, name)
	}
	if files["overlay.json"], err = json.Marshal(map[string]any{"Replace": replace}); err != nil {
		return "", err
	}
	return filepath.Join(work, "overlay.json"), files.Write(work)
}

// epoch is the time of every file in a release.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// pack returns an archive of one directory. The same files always give the same bytes.
func pack(dir, binary string) ([]byte, error) {
	files := plugin.Sources{}
	for _, name := range []string{binary, "LICENSE", "README.md"} {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files[filepath.Base(name)] = content
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{
			Name: dir + "/" + name, Mode: 0o644, Size: int64(len(files[name])),
			ModTime: epoch,
		}
		if name == filepath.Base(binary) {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipped.Close())
	return archive.Bytes(), err
}
