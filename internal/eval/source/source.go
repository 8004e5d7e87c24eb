// Package source brings a published data set onto this machine, once.
//
// A source that names no exact content is resolved on first use, and then stays as it was for as long as the cache
// does. So a run is resumed, and another is compared with it, on the same tasks, with or without a network.
package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/config"
)

// Cache holds what has been fetched. Several processes may share one.
type Cache struct {
	Dir       string
	Transport http.RoundTripper
	Getenv    func(string) string
	Log       zerolog.Logger
}

// receipt is written once all of a source is there.
type receipt struct {
	Format int           `json:"format"`
	Pinned config.Source `json:"pinned"`
}

// Fetch returns the path of a source's file or directory, and the source with whatever it left open filled in.
func (c *Cache) Fetch(ctx context.Context, s config.Source) (name string, pinned config.Source, err error) {
	key, _ := json.Marshal(s) // it is texts
	dir := filepath.Join(c.Dir, fmt.Sprintf("%.12x", sha256.Sum256(key)))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", s, err
	}
	lock, err := disk.WaitLock(ctx, dir+".lock", disk.Exclusive)
	if err != nil {
		return "", s, err
	}
	defer lock.Release()

	// It is alone in its directory, since a Benchmark may be let read what is beside its data set.
	name = filepath.Join(dir, "data", baseName(s))
	var r receipt
	_, err = os.Stat(name)
	if err = cmp.Or(err, disk.ReadJSON(filepath.Join(dir, "receipt.json"), 1, &r)); !errors.Is(err, fs.ErrNotExist) {
		return name, r.Pinned, err
	}
	if err := cmp.Or(disk.RemoveAll(filepath.Dir(name)), os.Mkdir(filepath.Dir(name), 0o700)); err != nil {
		return "", s, err
	}
	j := job{Cache: c, dir: dir}
	switch {
	case s.Registry != "":
		err = j.registry(ctx, &s, name)
	case s.Git != "":
		err = j.git(ctx, &s, name)
	case s.HuggingFace != "":
		err = j.huggingFace(ctx, &s, name)
	default:
		s.SHA256, err = j.download(ctx, request{url: s.URL, sha256: s.SHA256}, name)
	}
	if err == nil {
		err = disk.WriteJSON(filepath.Join(dir, "receipt.json"), receipt{1, s}, 0o600)
	}
	return name, s, err
}

// job is the fetching of one source, in a directory that it has locked.
type job struct {
	*Cache
	dir string
}

// baseName keeps a file's extension, which says how to read it.
func baseName(s config.Source) string {
	name := cmp.Or(s.Path, s.Name)
	if u, err := url.Parse(s.URL); err == nil && s.URL != "" {
		name = u.Path
	}
	if name = path.Base(name); !filepath.IsLocal(name) || name == "." {
		return "tasks"
	}
	return name
}
