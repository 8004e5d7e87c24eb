package capability

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

const maxDownload = 4 << 30

func (s *Server) fetch(ctx context.Context, req abi.Fetch) (abi.Path, error) {
	want := strings.ToLower(req.SHA256)
	u, err := url.Parse(req.URL)
	if sum, bad := hex.DecodeString(want); err != nil || bad != nil || len(sum) != 32 {
		return abi.Path{}, abi.Errorf(abi.Invalid, "a download needs a URL and a SHA-256 of 64 hexadecimal digits")
	}
	if _, granted := s.Grant.reach(u); !granted {
		return abi.Path{}, s.denyOrigin(u)
	}
	cache, err := s.host.home.Cache()
	if err != nil {
		return abi.Path{}, err
	}
	// The name keeps its extension, which says how to read it.
	name := filepath.Join(cache, "downloads", want+"-"+strings.Trim(path.Base(u.Path), "/"))
	if _, checked := s.fetched.Load(name); !checked {
		if got, _ := hashFile(ctx, name); got != want {
			if err := s.download(ctx, req.URL, name, want); err != nil {
				return abi.Path{}, fmt.Errorf("download %s: %w", req.URL, err)
			}
		}
		s.fetched.Store(name, true)
	}
	return abi.Path{Path: name}, nil
}

func hashFile(ctx context.Context, name string) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	return hashAndClose(ctx, f)
}

func (s *Server) download(ctx context.Context, address, name, want string) error {
	s.Log.Info().Msgf("downloading %s, once", address)
	res, err := s.http(ctx, abi.HTTPRequest{URL: address, IdleTimeoutMS: 60_000, MaxBytes: maxDownload})
	if err != nil {
		return err
	}
	if res.Status != http.StatusOK {
		return abi.Errorf(abi.Unreachable, "the server answered %d", res.Status)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = blob.Copy(f, blob.Open(res.Body))
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if got, err := hashFile(ctx, f.Name()); err != nil {
		return err
	} else if got != want {
		return abi.Errorf(abi.BadSettings, "its SHA-256 is %s, and should be %s", got, want)
	}
	return os.Rename(f.Name(), name)
}
