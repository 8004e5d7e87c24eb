package capability

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

const (
	maxKept       = 64 << 10
	maxKeptTokens = 16 << 10
)

func (s *Server) handleSecrets(m wire.Mux) {
	wire.Do(m, abi.RequestSecretKeep, s.keep)
	wire.Do(m, abi.RequestSecretStat, func(_ context.Context, ref abi.Secret) error {
		_, err := s.secret(ref)
		return err
	})
	wire.Handle(m, abi.RequestSecretReveal, func(_ context.Context, ref abi.Secret) (abi.Data, error) {
		value, err := s.reveal(ref)
		return blob.Opaque(value), err
	})
}

// stateDir makes one of the plugin's private directories.
func (s *Server) stateDir(purpose string) (string, error) {
	state, err := s.host.home.State()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(state, purpose, s.Name)
	return dir, os.MkdirAll(dir, 0o700)
}

// kept is a token on disk.
type kept struct {
	Format int    `json:"format"`
	Value  string `json:"value"`
}

func (s *Server) keptFile(name string) (string, error) {
	dir, err := s.stateDir("tokens")
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(dir, hex.EncodeToString(sum[:16])), err
}

func (s *Server) keep(_ context.Context, req abi.SecretKeep) error {
	if len(req.Value) > maxKept {
		return abi.Errorf(abi.TooLarge, "a token can have at most %d bytes", maxKept)
	}
	file, err := s.keptFile(req.Name)
	if err != nil {
		return err
	}
	var old kept
	if disk.ReadJSON(file, 1, &old) == nil && old.Value != req.Value {
		defer secret.Forget(old.Value)
	}
	if old.Value == "" && req.Value != "" {
		if others, _ := os.ReadDir(filepath.Dir(file)); len(others) >= maxKeptTokens { // writing reports any failure
			return abi.Errorf(abi.TooLarge, "a plugin can keep at most %d tokens, in %s",
				maxKeptTokens, filepath.Dir(file))
		}
	}
	if req.Value != "" {
		secret.Register(req.Value)
		return disk.WriteJSON(file, kept{1, req.Value}, 0o600)
	}
	if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// secret returns the value that ref stands for, or [abi.NotFound].
func (s *Server) secret(ref abi.Secret) (value string, err error) {
	found := false
	switch source, name, _ := strings.Cut(ref.Name, ":"); {
	case ref == abi.InstallationKey:
		installation, err := s.host.home.Installation()
		sum := sha256.Sum256([]byte(installation.Key + "\x00" + s.Name))
		return hex.EncodeToString(sum[:]), err
	case source == "env":
		if !slices.Contains(s.Grant.variables, name) {
			return "", s.deny("the variable %.60q", name)
		}
		value, found = s.host.getenv(name)
	case source == "lent":
		if value, ok := s.lent.Load(name); ok {
			return value.(string), nil
		}
	case source == "kept":
		file, err := s.keptFile(name)
		var token kept
		if err == nil {
			err = disk.ReadJSON(file, 1, &token)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		value, found = token.Value, err == nil
	default:
		if value, found = s.Secrets[ref.Name]; found {
			return value, nil
		}
	}
	if !found {
		return "", abi.Errorf(abi.NotFound, "the secret %.60q has no value", ref.Name)
	}
	secret.Register(value)
	return value, nil
}

// Lend returns a reference to a value, which is good until revoke is called. The value is not masked.
func (s *Server) Lend(value string) (ref abi.Secret, revoke func()) {
	name := rand.Text()
	s.lent.Store(name, value)
	return abi.Secret{Name: "lent:" + name}, func() { s.lent.Delete(name) }
}

func (s *Server) reveal(ref abi.Secret) (string, error) {
	if !s.Grant.Has(abi.CapReveal) {
		return "", s.deny("reveal, and can use the secret %.60q only in a header or as an HMAC key", ref.Name)
	}
	return s.secret(ref)
}

// Reveal returns the values of secrets that are to become a command's variables.
func (s *Server) Reveal(refs map[string]abi.Secret) (map[string]string, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	values := make(map[string]string, len(refs))
	for name, ref := range refs {
		var err error
		if values[name], err = s.reveal(ref); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// isBound reports whether ref may go to an origin that these secrets are bound to.
func isBound(ref abi.Secret, bound []string) bool {
	source, name, _ := strings.Cut(ref.Name, ":")
	return source == "kept" || (source == "param" || source == "env") && slices.Contains(bound, name)
}
