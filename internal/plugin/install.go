package plugin

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/network"
)

// IsURL reports whether a plugin's source is to be downloaded.
func IsURL(source string) bool { return strings.Contains(source, "://") }

// Fetch reads a plugin from a path or a URL, and checks it against a SHA-256,
// which only a path may go without. Its Path says where it came from.
func Fetch(
	ctx context.Context, transport http.RoundTripper, source, sha256 string,
) (p *Plugin, module []byte, err error) {
	want := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(sha256)), "sha256:")
	if sum, err := hex.DecodeString(want); (sha256 != "" || IsURL(source)) && (err != nil || len(sum) != 32) {
		return nil, nil, abi.Errorf(abi.BadSettings, "give the file's SHA-256, as 64 hexadecimal digits, with --sha256")
	}
	if IsURL(source) {
		u, parseErr := url.Parse(source)
		if parseErr != nil || u.Scheme != "https" && u.Scheme != "http" {
			return nil, nil, abi.Errorf(abi.BadSettings,
				"expected a path, or a URL that starts with https:// or http://")
		}
		// The user and the query may be credentials.
		shown := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
		if module, err = download(ctx, transport, source); err != nil {
			return nil, nil, fmt.Errorf("download %s: %w", shown, err)
		}
		source = shown
	} else if module, err = readModule(source); err == nil {
		source, err = filepath.Abs(source)
	}
	if got := digest(module); err == nil && want != "" && got != want {
		err = fmt.Errorf("its SHA-256 is %s, and should be %s", got, want)
	}
	if err == nil {
		p, err = Inspect(module)
	}
	if err != nil {
		return nil, nil, abi.Errorf(abi.BadSettings, "%s: %v", source, err)
	}
	p.Path = source
	return p, module, nil
}

func download(ctx context.Context, transport http.RoundTripper, address string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := network.Watch(time.Minute, cancel)
	defer watchdog.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	res, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // a url.Error repeats the address
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", res.StatusCode)
	}
	module, err := io.ReadAll(io.LimitReader(watchdog.Reader(res.Body), MaxSize+1))
	if len(module) > MaxSize {
		return nil, errTooLarge
	}
	return module, err
}

// Install grants a plugin and copies it into dir, in place of any with its id,
// whose grant ends. One that the catalog has already found is left where it is.
// Install returns the path of the file.
func (c *Catalog) Install(p *Plugin, module []byte, dir string) (string, error) {
	c.once.Do(c.discover)
	if found := c.lookup(p.Kind, p.ID); found != nil && found.Path == p.Path {
		return p.Path, c.Grant(p)
	}
	name, earlier := installedName(dir, p.Kind, p.ID), installed(dir, p.Kind, p.ID)
	if err := c.Grant(p); err != nil {
		return "", err
	}
	if err := disk.WriteFile(name, module, 0o644); err != nil {
		return "", fmt.Errorf("copy the plugin (XDG_DATA_HOME says where): %w", err)
	}
	var errs []error
	for _, old := range earlier {
		if old.Path != name {
			errs = append(errs, os.Remove(old.Path))
		}
		if old.Digest != p.Digest {
			errs = append(errs, c.revoke(old.Digest))
		}
	}
	return name, errors.Join(errs...)
}

func installedName(dir string, kind abi.Kind, id string) string {
	return filepath.Join(dir, string(kind)+"-"+id+".wasm")
}

// installed returns the plugins in dir that have an id.
func installed(dir string, kind abi.Kind, id string) (found []*Plugin) {
	entries, _ := os.ReadDir(dir) // with none, nothing is installed
	for _, entry := range entries {
		if isModule(entry) {
			if p, _, err := Open(filepath.Join(dir, entry.Name())); err == nil && p.Kind == kind && p.ID == id {
				found = append(found, p)
			}
		}
	}
	return found
}

// Traces returns what [Catalog.Remove] would take away: files in dir, and the
// digests that have grants.
func (c *Catalog) Traces(kind abi.Kind, id, dir string) (files, digests []string) {
	if CheckName(id) != nil {
		return nil, nil
	}
	for _, p := range installed(dir, kind, id) {
		files = append(files, p.Path)
	}
	// One that was installed may since have been damaged, or outgrown.
	name := installedName(dir, kind, id)
	if _, err := os.Lstat(name); err == nil {
		if _, _, err := Open(name); err != nil {
			files = append(files, name)
		}
	}
	return files, c.granted(kind, id)
}

// Remove deletes the plugins in dir that have an id, and ends every grant under
// it. What they kept stays, since it may be the only way to a live sandbox.
func (c *Catalog) Remove(kind abi.Kind, id, dir string) error {
	files, digests := c.Traces(kind, id, dir)
	var errs []error
	for _, digest := range digests {
		errs = append(errs, c.revoke(digest))
	}
	for _, name := range files {
		errs = append(errs, os.Remove(name))
	}
	return errors.Join(errs...)
}
