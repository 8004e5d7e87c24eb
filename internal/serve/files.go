package serve

import (
	"errors"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/session"
)

func queryPath(r *http.Request) (session.Path, error) {
	return session.ParsePath(r.URL.Query().Get("path"))
}

// inWorkspace is for the file routes, which people use beside an agent.
func inWorkspace(
	w http.ResponseWriter, r *http.Request, named *session.Session, op func(session.Workspace) error,
) error {
	switch r.URL.Query().Get("create") {
	case "", "true":
	case "false":
		named = named.IfOpen()
	default:
		return abi.Errorf(abi.Invalid, "create must be true or false")
	}
	loss, err := named.Visit(r.Context(), func(box *sandbox.Box) error { return op(session.Workspace{Box: box}) })
	tell(w, loss)
	return err
}

func (s *server) listFiles(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	dir, err := queryPath(r)
	if err != nil {
		return err
	}
	var listing session.Listing
	err = inWorkspace(w, r, named, func(files session.Workspace) (err error) {
		listing, err = files.List(r.Context(), dir)
		return err
	})
	return finish(w, listing, err)
}

func (s *server) maxFile() int64 { return s.manager().Settings.MaxFileMiB << 20 }

func (s *server) download(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	file, err := queryPath(r)
	if err != nil {
		return err
	}
	var content abi.Data
	err = inWorkspace(w, r, named, func(files session.Workspace) (err error) {
		content, err = files.Read(r.Context(), file, s.maxFile())
		return err
	})
	if err != nil {
		return err
	}
	// Whatever the file holds, a browser saves it and does not show it.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition",
		mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(file.String())}))
	http.ServeContent(w, r, "", time.Time{}, blob.Open(content))
	return nil
}

func (s *server) upload(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	file, err := queryPath(r)
	if err != nil {
		return err
	}
	if strings.HasSuffix(r.URL.Query().Get("path"), "/") {
		return abi.Errorf(abi.IsDirectory, "the path must end with the file's name, and not a slash")
	}
	content, err := readBody(r, s.maxFile())
	if err != nil {
		return err
	}
	return finish(w, nil, inWorkspace(w, r, named, func(files session.Workspace) error {
		if r.Header.Get("If-None-Match") == "*" {
			return files.Create(r.Context(), file, content)
		}
		return files.Write(r.Context(), file, content)
	}))
}

func (s *server) makeFolder(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	dir, err := queryPath(r)
	if err != nil {
		return err
	}
	return finish(w, nil, inWorkspace(w, r, named, func(files session.Workspace) error {
		return files.MakeDir(r.Context(), dir)
	}))
}

func (s *server) rename(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	from, fromErr := queryPath(r)
	to, err := session.ParsePath(r.URL.Query().Get("to"))
	if err := errors.Join(fromErr, err); err != nil {
		return err
	}
	return finish(w, nil, inWorkspace(w, r, named, func(files session.Workspace) error {
		return files.Rename(r.Context(), from, to, r.URL.Query().Get("kind"))
	}))
}

func (s *server) remove(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	name, pathErr := queryPath(r)
	recursive, err := queryFlag(r, "recursive")
	if err := errors.Join(pathErr, err); err != nil {
		return err
	}
	return finish(w, nil, inWorkspace(w, r, named, func(files session.Workspace) error {
		return files.Remove(r.Context(), name, r.URL.Query().Get("kind"), recursive)
	}))
}
