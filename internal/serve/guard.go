package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/web"
)

const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guarded refuses what another site's page could make a browser send.
func (s *server) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := web.Guard(w, r, s.Hosts); err != nil {
			s.fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// authorized lets through the requests that bear the token, so many at a time.
func (s *server) authorized(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := web.Authorize(w, r, s.Token); err != nil {
			s.fail(w, r, err)
			return
		}
		places := s.held
		if strings.HasPrefix(r.URL.Path, "/sessions") && !strings.HasSuffix(r.URL.Path, "/hold") {
			places = s.busy
		}
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
		default:
			w.Header().Set("Retry-After", "1")
			s.fail(w, r, abi.Errorf(abi.LimitReached, "%d requests are already in progress", cap(places)))
			return
		}
		if r.ContentLength != 0 {
			r = r.WithContext(r.Context()) // the server looks at its own request's body
			r.Body = steady{r.Body, http.NewResponseController(w)}
		}
		next.ServeHTTP(w, r)
	})
}

// steady is a body that may take any time, so long as it keeps coming.
type steady struct {
	io.ReadCloser
	conn *http.ResponseController
}

func (s steady) Read(p []byte) (int, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(stallLimit)) // a connection that has none is only slower to give up
	n, err := s.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		_ = s.conn.SetReadDeadline(time.Time{})
	}
	return n, err
}

// checkLength refuses a body that says it is too long, before any of it is read.
func checkLength(r *http.Request, limit int64) error {
	if r.ContentLength > limit {
		return abi.Errorf(abi.TooLarge, "the body is larger than the limit of %d bytes", limit)
	}
	return nil
}

const minToken = 16

// Token checks the configured token. With none, it returns the one in a file of
// the state directory, which it makes on first use, and that file's name.
func Token(ctx context.Context, configured, state string) (token, file string, err error) {
	token, source := configured, "sessions: token"
	if configured == "" {
		file = filepath.Join(state, "serve-token")
		if token, err = keptToken(ctx, file); err != nil {
			return "", "", err
		}
		source = file
	}
	if len(token) < minToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", "", abi.Errorf(abi.BadSettings, "%s: a token needs at least %d characters of ASCII, and no spaces",
			source, minToken)
	}
	secret.Register(token)
	return token, file, nil
}

func keptToken(ctx context.Context, file string) (string, error) {
	lock, err := disk.WaitLock(ctx, file+".lock", disk.Exclusive)
	if err != nil {
		return "", err
	}
	defer lock.Release()
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(rand.Text() + "\n")
		err = disk.WriteFile(file, text, 0o600)
	}
	return strings.TrimSpace(string(text)), err
}
