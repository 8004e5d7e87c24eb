// Package home locates the user's own directories, and what identifies this
// installation of Paddock.
package home

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// Home is a user's directories, which follow XDG on every system. Those that
// Paddock must write are made on first use, and fall back to the temporary
// directory where they cannot be.
type Home struct {
	// Config holds the config file, grants and approvals, and Data installed plugins.
	Config, Data string
	// Cache holds what can be made again, and State what tracks sandboxes.
	Cache, State func() (string, error)
	// Installation is made on first use.
	Installation func() (Installation, error)
}

// Installation tells one user's sandboxes from another's on a shared provider.
type Installation struct {
	Format int `json:"format"`
	// Key is secret. Plugins derive tokens from it.
	Key string `json:"key"`
}

// ID is the installation's public name, fit for a label.
func (i Installation) ID() string {
	sum := sha256.Sum256([]byte(i.Key))
	return hex.EncodeToString(sum[:8])
}

// Find returns the directories that the variables name.
func Find(getenv func(string) string) *Home {
	dir := func(variable, fallback string) string {
		base := getenv(variable)
		if !filepath.IsAbs(base) {
			// With no home, this is a path that cannot be made, and never a relative one.
			base = filepath.Join(getenv("HOME"), fallback)
		}
		if !filepath.IsAbs(base) {
			base = os.DevNull
		}
		return filepath.Join(base, "paddock")
	}
	h := &Home{
		Config: dir("XDG_CONFIG_HOME", ".config"),
		Data:   dir("XDG_DATA_HOME", ".local/share"),
		Cache:  writable(dir("XDG_CACHE_HOME", ".cache"), "cache"),
		State:  writable(dir("XDG_STATE_HOME", ".local/state"), "state"),
	}
	h.Installation = sync.OnceValues(h.install)
	return h
}

func writable(dir, role string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		if os.MkdirAll(dir, 0o700) == nil && unix.Access(dir, unix.W_OK) == nil {
			return dir, nil
		}
		spare := filepath.Join(os.TempDir(), fmt.Sprintf("paddock-%d-%s", os.Getuid(), role))
		if err := os.MkdirAll(spare, 0o700); err != nil {
			return "", fmt.Errorf("%s is not writable, and neither is the temporary directory: %w", dir, err)
		}
		// Anyone can make a directory there, and the cache holds code that will be run.
		info, err := os.Lstat(spare)
		if err != nil || !info.IsDir() || info.Mode().Perm() != 0o700 ||
			int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			return "", fmt.Errorf("%s is not writable, and %s is not private to this user", dir, spare)
		}
		return spare, nil
	})
}

func (h *Home) install() (Installation, error) {
	var i Installation
	state, err := h.State()
	if err != nil {
		return i, err
	}
	name := filepath.Join(state, "installation.json")
	lock, err := disk.WaitLock(context.Background(), name+".lock", disk.Exclusive)
	if err != nil {
		return i, err
	}
	defer lock.Release()
	if err = disk.ReadJSON(name, 1, &i); errors.Is(err, fs.ErrNotExist) {
		i = Installation{Format: 1, Key: rand.Text() + rand.Text()}
		err = disk.WriteJSON(name, i, 0o600)
	}
	return i, err
}
