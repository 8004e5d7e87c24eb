package opensandboxtest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// snapshot keeps a sandbox's files, variables and labels, but not its volumes.
type snapshot struct {
	id, sandboxID, name, dir string
	env, labels              map[string]string
	created                  time.Time
	state                    string // Creating until somebody has looked once
}

func (p *snapshot) view() object {
	return object{
		"id": p.id, "sandboxId": p.sandboxID, "name": p.name, "status": object{"state": p.state},
		"createdAt": p.created.UTC(),
	}
}

// Snapshots returns the number of snapshots that exist.
func (s *Server) Snapshots() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.snapshots)
}

func copyTree(from, to string) error {
	if out, err := exec.Command("cp", "-a", from+"/.", to).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (s *Server) takeSnapshot(w http.ResponseWriter, r *http.Request, b *sandbox) {
	if b.status()["state"] != "Running" {
		refuse(w, http.StatusConflict, "SNAPSHOT::INVALID_SOURCE_STATE",
			"Snapshot can only be created from a Running sandbox.")
		return
	}
	var req struct{ Name string }
	_ = json.NewDecoder(r.Body).Decode(&req) // the body is optional
	p := &snapshot{
		id: strings.ToLower(rand.Text()), sandboxID: b.ID, name: req.Name, env: b.Env, labels: b.Metadata,
		created: time.Now(), state: "Creating",
	}
	p.dir = filepath.Join(s.dir, p.id)
	if copyTree(b.Root, p.dir) != nil {
		p.state = "Failed"
	}
	s.snapshots[p.id] = p
	reply(w, http.StatusAccepted, p.view())
}

// restore fills a new sandbox from the snapshot id, if there is one.
func (s *Server) restore(id string, b *sandbox) *refusal {
	if id == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.snapshots[id]
	switch {
	case p == nil:
		return refused(http.StatusNotFound, "SNAPSHOT::NOT_FOUND", "Snapshot %s not found", id)
	case p.state != "Ready":
		return refused(http.StatusConflict, "SNAPSHOT::NOT_READY", "Snapshot %s is not ready for restore.", id)
	}
	if err := copyTree(p.dir, b.Root); err != nil {
		return startFailed(err)
	}
	b.snapshotID = id
	maps.Copy(b.Env, p.env)
	labels := map[string]string{}
	maps.Copy(labels, p.labels)
	maps.Copy(labels, b.Metadata)
	b.Metadata = labels
	return nil
}

func (s *Server) withSnapshot(h func(http.ResponseWriter, *snapshot)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if p := s.snapshots[r.PathValue("snapshot")]; p != nil {
			h(w, p)
		} else {
			refuse(w, http.StatusNotFound, "SNAPSHOT::NOT_FOUND", "Snapshot %s not found", r.PathValue("snapshot"))
		}
	}
}

func (s *Server) getSnapshot(w http.ResponseWriter, p *snapshot) {
	reply(w, http.StatusOK, p.view())
	if p.state == "Creating" {
		p.state = "Ready"
	}
}

func (s *Server) deleteSnapshot(w http.ResponseWriter, p *snapshot) {
	for _, b := range s.sandboxes {
		if b.snapshotID == p.id {
			p.state = "Deleting"
			refuse(w, http.StatusConflict, "SNAPSHOT::DELETE_CONFLICT", "Snapshot %s is in use.", p.id)
			return
		}
	}
	delete(s.snapshots, p.id)
	_ = disk.RemoveAll(p.dir) // tried again, and reported, when the server stops
	w.WriteHeader(http.StatusNoContent)
}

func (s *Server) listSnapshots(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	s.mu.Lock()
	defer s.mu.Unlock()
	items := []object{}
	for _, p := range s.snapshots {
		if !query.Has("sandboxId") || query.Get("sandboxId") == p.sandboxID {
			items = append(items, p.view())
		}
	}
	replyPage(w, query, items)
}
