package session

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
)

// Under sessions/ENVIRONMENT in the state directory, with KEY the digest of a name:
//
//	KEY.json        the record of a session that has, or is getting, a sandbox
//	KEY.lock        held while the record or the sandbox is being changed
//	KEY.use         shared by operations in flight; its time is that of the last use
//	ended/KEY.json  the record of one that has none, kept to tell its next user so
//	saved/KEY.tar   a copy of the workspace, for the next sandbox
//	pool/KEEPER/    the sandboxes that one process keeps ready
const (
	extRecord = ".json"
	extLock   = ".lock"
	extUse    = ".use"
	extSaved  = ".tar"
	dirSaved  = "saved"
	dirEnded  = "ended"
	dirPool   = "pool"
)

const format = 1

func root(state string) string { return filepath.Join(state, "sessions") }

// Place says how to reach a session's provider.
type Place struct {
	// Environment is a plugin's id or path, and Params its settings as JSON, with no secret.
	Environment string `json:"environment"`
	Params      string `json:"params"`
}

// record is written before a sandbox is asked for, so that one is found even if
// its maker dies, and gets its handle only once the sandbox is ready.
type record struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	Place
	Policy
	Sandbox abi.Sandbox `json:"sandbox,omitzero"`
	// Doubt says that the sandbox may not be running: the provider must be asked.
	Doubt  bool   `json:"doubt,omitempty"`
	Paused bool   `json:"paused,omitempty"`
	Volume string `json:"volume,omitempty"`
	// Instructions digests those that were last written.
	Instructions string `json:"instructions,omitempty"`
	// Unfilled says that the sandbox has yet to be given the saved workspace.
	Unfilled bool `json:"unfilled,omitempty"`
	// Insured is the use after which insure last ran, and SavedDigest what it last copied.
	Insured     time.Time `json:"insured,omitzero"`
	SavedDigest string    `json:"saved_digest,omitempty"`
	// Unsaved is when the sandbox was last kept because its workspace could not be copied.
	Unsaved time.Time `json:"unsaved,omitzero"`
	// Lost is kept until a caller has been told.
	Lost Loss `json:"lost,omitempty"`
}

func (r *record) ready() bool { return r.Sandbox.Handle != "" && !r.Paused && !r.Doubt }

// selector finds the record's sandbox. One from the pool cannot be relabelled.
func (r *record) selector(key string) map[string]string {
	if member := r.Sandbox.Labels[LabelMember]; member != "" {
		return map[string]string{LabelMember: member}
	}
	return map[string]string{LabelSession: key}
}

// readRecord returns nil if there is no such file.
func readRecord(name string) (*record, error) {
	r := new(record)
	switch err := disk.ReadJSON(name, format, r); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	}
	r.SavedSeconds = cmp.Or(r.SavedSeconds, defaultSavedSeconds)
	return r, nil
}

func writeRecord(name string, r *record) error {
	r.Format = format
	return disk.WriteJSON(name, r, 0o600)
}

func remove(name string) error {
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// stems returns the names in a directory that have an extension, without it.
func stems(dir, ext string) (found []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if stem, ok := strings.CutSuffix(entry.Name(), ext); ok && !strings.HasPrefix(stem, ".") {
			found = append(found, stem)
		}
	}
	return found, err
}

// modified returns the zero time for a file that is missing.
func modified(name string) time.Time {
	if info, err := os.Stat(name); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// glob reads the records that match a pattern under the root. A file that cannot
// be read is reported when its session is used.
func glob(state, pattern string) (records []*record) {
	files, _ := fs.Glob(os.DirFS(root(state)), pattern) // the pattern is sound
	for _, file := range files {
		if r, _ := readRecord(filepath.Join(root(state), file)); r != nil {
			records = append(records, r)
		}
	}
	return records
}

// Places returns where any sandbox or workspace may be.
func Places(state string) (places []Place) {
	workspaces := slices.DeleteFunc(glob(state, "*/"+dirEnded+"/*"+extRecord), func(r *record) bool {
		saved, _ := fs.Glob(os.DirFS(root(state)), "*/"+dirSaved+"/"+digest(r.Name)+extSaved) // the pattern is sound
		return r.Volume == "" && saved == nil
	})
	for _, r := range slices.Concat(glob(state, "*/*"+extRecord), workspaces, glob(state, "*/"+dirPool+"/*/*.*")) {
		if !slices.Contains(places, r.Place) {
			places = append(places, r.Place)
		}
	}
	return places
}

// Terms are where a session is and how it is kept.
type Terms struct {
	Place
	Policy
	PersistentWorkspace bool
}

// Find returns the terms of the session of a name on each Environment that has one.
func Find(state, name string) (found []Terms) {
	file := digest(name) + extRecord
	for _, r := range slices.Concat(glob(state, "*/"+file), glob(state, "*/"+dirEnded+"/"+file)) {
		if !slices.ContainsFunc(found, func(t Terms) bool { return t.Environment == r.Environment }) {
			found = append(found, Terms{r.Place, r.Policy, r.Volume != ""})
		}
	}
	return found
}
