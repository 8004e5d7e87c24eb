package opensandboxtest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest/execd"
)

// sandbox is the server's record of a sandbox. Server.mu guards what can change.
type sandbox struct {
	Sandbox
	created     time.Time
	process     *execd.Process
	expiry      *time.Timer
	booting     bool          // the daemon has yet to miss its first request
	thawed      chan struct{} // non-nil while paused
	egressToken string
	snapshotID  string
	scratch     []string         // volumes that end with the sandbox
	direct      *httptest.Server // the published port, opened on demand
}

// destroy is called once b has left the server's table.
func (b *sandbox) destroy() {
	b.expiry.Stop()
	b.process.Kill()
	if b.thawed != nil {
		close(b.thawed)
	}
	if b.direct != nil {
		_ = b.direct.Config.Close() // Close itself would wait for the request that killed b
	}
	for _, dir := range append(b.scratch, b.Root, b.Root+".sock") {
		_ = disk.RemoveAll(dir) // tried again, and reported, when the server stops
	}
}

func status(state, reason, message string) object {
	return object{"state": state, "reason": reason, "message": message, "lastTransitionAt": time.Now().UTC()}
}

func (b *sandbox) status() object {
	switch code, exited := b.process.Exited(); {
	case exited && code == 0:
		return status("Terminated", "CONTAINER_EXITED", "Sandbox container exited successfully.")
	case exited:
		return status("Failed", "CONTAINER_EXITED_ERROR", "Sandbox container exited with code "+strconv.Itoa(code)+".")
	case b.Paused:
		return status("Paused", "CONTAINER_PAUSED", "Sandbox container is paused.")
	}
	return status("Running", "CONTAINER_RUNNING", "Sandbox container is running.")
}

func (b *sandbox) view() object {
	view := object{
		"id": b.ID, "image": object{"uri": b.Image}, "status": b.status(),
		"metadata": b.Metadata, "entrypoint": b.Entrypoint, "createdAt": b.created.UTC(),
	}
	if !b.ExpiresAt.IsZero() {
		view["expiresAt"] = b.ExpiresAt.UTC()
	}
	return view
}

func (s *Server) routes() {
	for _, route := range []struct {
		pattern string
		op      Op
		handler http.HandlerFunc
	}{
		{"POST /sandboxes", OpCreate, s.create},
		{"GET /sandboxes", OpList, s.list},
		{"GET /sandboxes/{id}", OpGet, s.locked(s.get)},
		{"DELETE /sandboxes/{id}", OpDelete, s.delete},
		{"GET /sandboxes/{id}/endpoints/{port}", OpEndpoint, s.locked(s.endpoint)},
		{"POST /sandboxes/{id}/renew-expiration", OpRenew, s.locked(s.renew)},
		{"POST /sandboxes/{id}/pause", OpPause, s.locked(s.pause)},
		{"POST /sandboxes/{id}/resume", OpResume, s.locked(s.resume)},
		{"POST /sandboxes/{id}/snapshots", OpSnapshot, s.locked(s.takeSnapshot)},
		{"GET /snapshots", OpOther, s.listSnapshots},
		{"GET /snapshots/{snapshot}", OpOther, s.withSnapshot(s.getSnapshot)},
		{"DELETE /snapshots/{snapshot}", OpOther, s.withSnapshot(s.deleteSnapshot)},
	} {
		s.api.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			s.disturb(route.op, route.handler, w, r)
		})
	}
	s.api.HandleFunc("/sandboxes/{id}/proxy/{port}/{path...}", s.proxy)
	s.api.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusNotFound, object{"detail": "Not Found"})
	})
}

func notFound(w http.ResponseWriter, r *http.Request) {
	refuse(w, http.StatusNotFound, "DOCKER::SANDBOX_NOT_FOUND", "Sandbox %s not found.", r.PathValue("id"))
}

// locked runs h on the sandbox that the path names, holding s.mu.
func (s *Server) locked(h func(http.ResponseWriter, *http.Request, *sandbox)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if b := s.sandboxes[r.PathValue("id")]; b != nil {
			h(w, r, b)
		} else {
			notFound(w, r)
		}
	}
}

func (s *Server) get(w http.ResponseWriter, _ *http.Request, b *sandbox) {
	reply(w, http.StatusOK, b.view())
}

func (s *Server) delete(w http.ResponseWriter, r *http.Request) {
	if s.Kill(r.PathValue("id")) {
		w.WriteHeader(http.StatusNoContent)
	} else {
		notFound(w, r)
	}
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	var wanted url.Values
	for _, filter := range query["metadata"] { // the last one wins
		wanted, _ = url.ParseQuery(filter)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	items := []object{}
	for _, b := range slices.Backward(s.oldestFirst()) {
		matches := !query.Has("state") || slices.Contains(query["state"], b.status()["state"].(string))
		for key := range wanted {
			value, ok := b.Metadata[key]
			matches = matches && ok && value == wanted.Get(key)
		}
		if matches {
			items = append(items, b.view())
		}
	}
	replyPage(w, query, items)
}

func replyPage(w http.ResponseWriter, query url.Values, items []object) {
	page, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
	size, _ := strconv.Atoi(cmp.Or(query.Get("pageSize"), "20"))
	if page < 1 || size < 1 || size > 200 {
		no := invalid(object{
			"type": "value_error", "loc": []string{"query"}, "msg": "page or pageSize is out of range",
		})
		reply(w, no.status, no.body)
		return
	}
	total := len(items)
	reply(w, http.StatusOK, object{
		"items": items[min((page-1)*size, total):min(page*size, total)],
		"pagination": object{
			"page": page, "pageSize": size, "totalItems": total,
			"totalPages": (total + size - 1) / size, "hasNextPage": page*size < total,
		},
	})
}

func (s *Server) renew(w http.ResponseWriter, r *http.Request, b *sandbox) {
	var req struct{ ExpiresAt time.Time }
	switch err := json.NewDecoder(r.Body).Decode(&req); {
	case err != nil || req.ExpiresAt.Before(time.Now()):
		refuse(w, http.StatusBadRequest, "DOCKER::INVALID_EXPIRATION", "New expiration time must be in the future.")
	case b.ExpiresAt.IsZero():
		refuse(w, http.StatusConflict, "DOCKER::INVALID_EXPIRATION", "Sandbox %s does not expire.", b.ID)
	default:
		b.ExpiresAt = req.ExpiresAt
		b.expiry.Reset(time.Until(b.ExpiresAt))
		reply(w, http.StatusOK, object{"expiresAt": b.ExpiresAt})
	}
}

func (s *Server) pause(w http.ResponseWriter, _ *http.Request, b *sandbox) {
	if b.Paused || !b.tell(execd.FreezePath) {
		refuse(w, http.StatusInternalServerError, "DOCKER::SANDBOX_PAUSE_FAILED", "Failed to pause sandbox container.")
		return
	}
	b.Paused, b.thawed = true, make(chan struct{})
	w.WriteHeader(http.StatusAccepted)
}

func (s *Server) resume(w http.ResponseWriter, _ *http.Request, b *sandbox) {
	if !b.Paused || !b.tell(execd.ThawPath) {
		refuse(w, http.StatusConflict, "DOCKER::SANDBOX_NOT_PAUSED", "Sandbox is not in a paused state.")
		return
	}
	close(b.thawed)
	b.Paused, b.thawed = false, nil
	w.WriteHeader(http.StatusAccepted)
}

// tell calls one of the daemon's runtime routes.
func (b *sandbox) tell(path string) (ok bool) {
	resp, err := (&http.Client{Transport: b.process}).Post("http://execd"+path, "", nil)
	return err == nil && resp.Body.Close() == nil
}
