package capability

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"sync"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/home"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/network"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/plugin/process"
	"github.com/paddock-run/paddock/internal/plugin/records"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// Host is what all plugins share.
type Host struct {
	home      *home.Home
	getenv    func(string) (string, bool)
	transport http.RoundTripper
	runner    process.Runner
	programs  gate
}

// NewHost returns a Host that looks variables up with getenv.
func NewHost(h *home.Home, getenv func(string) (string, bool), transport http.RoundTripper) *Host {
	// A program takes up to five descriptors, and connections have over half.
	return &Host{
		home: h, getenv: getenv, transport: transport, programs: newGate(max(4, min(network.Descriptors()/16, 4096))),
	}
}

// Close ends the commands that still run as the host's own processes.
func (h *Host) Close() { h.runner.Close() }

// Server serves one plugin.
type Server struct {
	// Name tells the plugin's scratch directory, tags and tokens from any other's.
	Name  string
	Grant *Grant
	// Secrets are values by the name in an [abi.Secret].
	Secrets map[string]string
	// Cache is a directory that is the plugin's own, like its scratch directory. It may be empty.
	Cache string
	Log   zerolog.Logger

	host    *Host
	scratch string
	lent    sync.Map // more secrets, by name
	library records.Library
	fetched sync.Map // the paths of downloads
}

// Start returns the plugin's scratch directory, and the handlers of its requests.
func (s *Server) Start(host *Host) (scratch string, requests wire.Mux, err error) {
	s.host = host
	if s.scratch, err = s.stateDir("scratch"); err != nil {
		return "", nil, err
	}
	m := wire.Mux{}
	wire.Do(m, abi.RequestSleep, sleep)
	wire.Do(m, abi.RequestLog, s.log)
	wire.Handle(m, abi.RequestBlobPut, put)
	wire.Handle(m, abi.RequestBlobHash, s.hash)
	m[abi.RequestBlobRead] = read
	s.handleSecrets(m)
	s.handleHTTP(m)
	s.handleFiles(m)
	s.handleExec(m)
	// A trial adds these to the calls that may make them.
	for _, method := range []string{
		abi.RequestSandboxInfo, abi.RequestSandboxExec, abi.RequestSandboxUpload, abi.RequestSandboxDownload,
		abi.RequestSandboxCopy, abi.RequestSandboxCollect, abi.RequestSandboxTransfer, abi.RequestSandboxTool,
		abi.RequestSandboxDestroy, abi.RequestModelSend, abi.RequestModelEndpoint, abi.RequestModelReport,
		abi.RequestSolve, abi.RequestSave, abi.RequestSandboxKeepShell, abi.RequestModelRelayed,
		abi.RequestSandboxStart, abi.RequestSandboxFeed, abi.RequestSandboxFollow, abi.RequestSandboxStop,
		abi.RequestMCPTools, abi.RequestMCPServers,
	} {
		wire.Do(m, method, func(context.Context, abi.Empty) error { return s.deny("%s in this call", method) })
	}
	return s.scratch, m, nil
}

func (s *Server) deny(format string, args ...any) error {
	return abi.Errorf(abi.Denied, "the plugin was not granted "+format, args...)
}

// sleep is how plugins time commands, so it leaves out the time that the machine loses.
func sleep(ctx context.Context, req abi.Sleep) error {
	due, stop := machine.After(wire.Millis(req.MS))
	defer stop()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) log(_ context.Context, line abi.Log) error {
	const maxLength = 4 << 10
	level := map[string]zerolog.Level{"info": zerolog.InfoLevel, "warn": zerolog.WarnLevel}[line.Level]
	s.Log.WithLevel(level).Msg(line.Message[:min(len(line.Message), maxLength)])
	return nil
}

// maxWork bounds what one request can have the host hash or decode.
const maxWork = 16 << 30

func put(ctx context.Context, req abi.BlobPut) (abi.Data, error) {
	if !req.Decode {
		return req.Data, nil
	}
	decoded, err := blob.Read(base64.NewDecoder(base64.StdEncoding, blob.Until(ctx, blob.Open(req.Data))), maxWork)
	if _, bad := errors.AsType[base64.CorruptInputError](err); bad {
		err = abi.Errorf(abi.Invalid, "%v", err)
	}
	return decoded, err
}

// read answers with bytes where any other reply would have a handle.
func read(_ context.Context, scope *wire.Scope, body []byte) (any, error) {
	var d abi.Data
	if err := scope.Decode(body, &d); err != nil {
		return nil, err
	}
	if d.Len() > abi.MaxRead {
		return nil, abi.Errorf(abi.TooLarge, "a plugin can read %d bytes at once, and asked for %d",
			abi.MaxRead, d.Len())
	}
	text, err := blob.String(d)
	d = abi.Text(text)
	return struct {
		Text  string `json:"text,omitempty"`
		Bytes []byte `json:"bytes,omitempty"`
	}{d.Text, d.Bytes}, err
}

func (s *Server) hash(ctx context.Context, req abi.BlobHash) (abi.Digest, error) {
	if req.Data.Len() > maxWork {
		return abi.Digest{}, abi.Errorf(abi.TooLarge, "at most %d GiB can be hashed", maxWork>>30)
	}
	hash := sha256.New()
	if req.Key.IsSet() {
		key, err := s.secret(req.Key)
		if err != nil {
			return abi.Digest{}, err
		}
		hash = hmac.New(sha256.New, []byte(key))
	}
	_, err := blob.Copy(hash, blob.Until(ctx, blob.Open(req.Data)))
	digest := hex.EncodeToString(hash.Sum(nil))
	if req.Key == abi.InstallationKey && s.Log.GetLevel() <= zerolog.TraceLevel {
		secret.Register(digest) // it is a token, which nothing but a trace would show
	}
	return abi.Digest{Hex: digest}, err
}
