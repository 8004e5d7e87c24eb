package serve

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/session"
)

// headerLost carries a [session.Loss], on failures too.
const headerLost = "Paddock-State-Lost"

func tell(w http.ResponseWriter, loss session.Loss) {
	if loss != "" {
		w.Header().Set(headerLost, string(loss))
	}
}

// finish answers with body, or with nothing if that is nil, unless there is an error.
func finish(w http.ResponseWriter, body any, err error) error {
	switch {
	case err != nil:
	case body == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		reply(w, http.StatusOK, body)
	}
	return err
}

// readBody spools a body, so that a client that breaks off has changed nothing.
func readBody(r *http.Request, limit int64) (abi.Data, error) {
	if err := checkLength(r, limit); err != nil {
		return abi.Data{}, err
	}
	body, err := blob.Read(r.Body, limit)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return body, abi.Errorf(abi.Invalid, "the body ended early")
	}
	return body, err
}

func readJSON(r *http.Request, v any) error {
	body, err := readBody(r, maxMessage)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(blob.Open(body))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return abi.Errorf(abi.Invalid, "the body is not the JSON expected: %.200v", err)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return abi.Errorf(abi.Invalid, "the body goes on after its JSON")
	}
	return nil
}

func queryFlag(r *http.Request, name string) (bool, error) {
	switch r.URL.Query().Get(name) {
	case "true":
		return true, nil
	case "", "false":
		return false, nil
	}
	return false, abi.Errorf(abi.Invalid, "%s must be true or false", name)
}

// manager is for a route that has been given a session, or has called Sessions.
func (s *server) manager() *session.Manager {
	m, _ := s.Sessions()
	return m
}

func (s *server) list(w http.ResponseWriter, r *http.Request, _ *session.Session) error {
	m, err := s.Sessions()
	if err != nil {
		return err
	}
	infos, err := m.List(r.Context())
	body := map[string]any{"sessions": infos, "warm": m.Ready(), "max_file_bytes": s.maxFile()}
	return finish(w, body, err)
}

func (s *server) describe(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	infos, err := s.manager().List(r.Context())
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(infos, func(info session.Info) bool { return info.Name == r.PathValue("id") }); i >= 0 {
		return finish(w, infos[i], nil)
	}
	return abi.Errorf(abi.NotFound, "there is no %s", named)
}

func (s *server) close(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	deleteWorkspace, err := queryFlag(r, "delete_workspace")
	if err == nil {
		_, err = named.Close(r.Context(), deleteWorkspace)
	}
	if err == nil {
		s.release(r.PathValue("id"))
	}
	return finish(w, nil, err)
}

func (s *server) inspect(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	report, loss, err := named.Inspect(r.Context())
	tell(w, loss)
	return finish(w, report, err)
}

func (s *server) pause(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	return finish(w, nil, named.Pause(r.Context()))
}
