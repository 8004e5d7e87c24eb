package execd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var variable = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)

// expand treats a path as the real daemon does: an unknown variable is an
// error, and $1 and the like silently vanish.
func expand(path string) (string, error) {
	for _, match := range variable.FindAllStringSubmatch(path, -1) {
		if _, ok := os.LookupEnv(match[1]); !ok {
			return "", fmt.Errorf("path references undefined environment variables: %s", match[1])
		}
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "${HOME}" + path[1:]
	}
	return os.ExpandEnv(path), nil
}

func refuseFile(w http.ResponseWriter, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		refuse(w, http.StatusNotFound, "FILE_NOT_FOUND", "file not found. %v", err)
		return
	}
	refuse(w, http.StatusInternalServerError, "RUNTIME_ERROR", "error accessing file: %v", err)
}

func upload(w http.ResponseWriter, r *http.Request) {
	// As in the real daemon, nothing is written until the whole form is in.
	if err := r.ParseMultipartForm(32 << 20); err != nil {
		refuse(w, http.StatusBadRequest, "INVALID_FILE", "multipart form is empty")
		return
	}
	metadata, files := r.MultipartForm.File["metadata"], r.MultipartForm.File["file"]
	if len(files) == 0 || len(files) != len(metadata) {
		refuse(w, http.StatusBadRequest, "INVALID_FILE", "metadata and file count mismatch: %d vs %d",
			len(metadata), len(files))
		return
	}
	for i, file := range files {
		if err := store(metadata[i], file); err != nil {
			refuse(w, http.StatusInternalServerError, "RUNTIME_ERROR", "error writing file. %v", err)
			return
		}
	}
}

func store(metadata, content *multipart.FileHeader) error {
	var meta struct {
		Path string
		Mode int // octal digits, written as a decimal number
	}
	part, err := metadata.Open()
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewDecoder(part).Decode(&meta), part.Close()); err != nil {
		return err
	}
	path, err := expand(meta.Path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if part, err = content.Open(); err != nil {
		return err
	}
	defer func() { _ = part.Close() }()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o777)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, part)
	if err = errors.Join(err, f.Close()); err != nil || meta.Mode == 0 {
		return err
	}
	mode, err := strconv.ParseUint(strconv.Itoa(meta.Mode), 8, 32)
	if err != nil {
		return err
	}
	return os.Chmod(path, fs.FileMode(mode).Perm())
}

func (d *daemon) download(w http.ResponseWriter, r *http.Request) {
	path, err := expand(r.FormValue("path"))
	if err != nil {
		refuseFile(w, err)
		return
	}
	f, err := os.Open(path)
	if err != nil {
		refuseFile(w, err)
		return
	}
	defer func() { _ = f.Close() }()
	stat, err := f.Stat()
	if err != nil || strings.HasPrefix(path, "/proc/") {
		refuseFile(w, errors.New("cannot seek"))
		return
	}
	if strings.ContainsFunc(stat.Name(), func(r rune) bool { return r < '\t' && unicode.IsControl(r) }) {
		panic(http.ErrAbortHandler) // the name makes an invalid Content-Disposition
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if stat.IsDir() {
		w.Header().Set("Content-Length", strconv.FormatInt(math.MaxInt64, 10))
		return
	}
	watched := &watchedWriter{ResponseWriter: w}
	http.ServeContent(watched, r, "", stat.ModTime(), f)
	if watched.failed {
		d.abandoned()
	}
}

// watchedWriter notes that a client left before the end of a response.
type watchedWriter struct {
	http.ResponseWriter
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}

// eachPath applies do to every path in the query, and reports the first failure.
func eachPath(w http.ResponseWriter, r *http.Request, do func(path string) error) (ok bool) {
	for _, asked := range r.URL.Query()["path"] {
		path, err := expand(asked)
		if err == nil {
			err = do(path)
		}
		if err != nil {
			refuseFile(w, err)
			return false
		}
	}
	return true
}

func info(w http.ResponseWriter, r *http.Request) {
	found := map[string]any{}
	if eachPath(w, r, func(path string) error {
		stat, err := os.Lstat(path)
		if err != nil {
			return err
		}
		kind, known := map[fs.FileMode]string{
			0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink",
		}[stat.Mode().Type()]
		if !known {
			kind = "other"
		}
		mode, _ := strconv.Atoi(strconv.FormatUint(uint64(stat.Mode().Perm()), 8))
		found[path] = map[string]any{"path": path, "type": kind, "size": stat.Size(), "mode": mode}
		return nil
	}) {
		reply(w, http.StatusOK, found)
	}
}

func remove(w http.ResponseWriter, r *http.Request) {
	eachPath(w, r, func(path string) error {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}
