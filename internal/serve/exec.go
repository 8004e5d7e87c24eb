package serve

import (
	"bytes"
	"errors"
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/session"
)

type execRequest struct {
	Argv           []string          `json:"argv"`
	Command        string            `json:"command"`
	Cwd            string            `json:"cwd"`
	Env            map[string]string `json:"env"`
	Stdin          string            `json:"stdin"`
	StdinBase64    []byte            `json:"stdin_base64"`
	TimeoutSeconds float64           `json:"timeout_seconds"`
	Merge          bool              `json:"merge"`
	Stream         bool              `json:"stream"`
}

type execReply struct {
	ExitCode      int    `json:"exit_code"`
	TimedOut      bool   `json:"timed_out"`
	Stdout        string `json:"stdout"`
	Stderr        string `json:"stderr"`
	StdoutBase64  []byte `json:"stdout_base64,omitempty"`
	StderrBase64  []byte `json:"stderr_base64,omitempty"`
	StdoutOmitted int64  `json:"stdout_omitted"`
	StderrOmitted int64  `json:"stderr_omitted"`
	StateLost     bool   `json:"state_lost"`
}

const maxTimeoutSeconds = 1_000_000

func (e *execRequest) command() (abi.Command, error) {
	switch {
	case (len(e.Argv) > 0) == (e.Command != ""):
		return abi.Command{}, abi.Errorf(abi.Invalid, "give either argv or command")
	case e.Stdin != "" && e.StdinBase64 != nil:
		return abi.Command{}, abi.Errorf(abi.Invalid, "give stdin or stdin_base64, but not both")
	case e.TimeoutSeconds < 0 || e.TimeoutSeconds > maxTimeoutSeconds:
		return abi.Command{}, abi.Errorf(abi.Invalid, "timeout_seconds must be from 0 to %d", maxTimeoutSeconds)
	}
	return abi.Command{
		Argv: e.Argv, Shell: e.Command, Cwd: e.Cwd, Env: e.Env,
		Stdin: blob.FromBytes(append(e.StdinBase64, e.Stdin...)), TimeoutMS: int64(math.Ceil(e.TimeoutSeconds * 1000)),
	}, nil
}

func (s *server) exec(w http.ResponseWriter, r *http.Request, named *session.Session) error {
	var req execRequest
	if err := readJSON(r, &req); err != nil {
		return err
	}
	cmd, err := req.command()
	if err != nil {
		return err
	}
	if req.Stream {
		return streamExec(w, r, named, cmd, req.Merge)
	}
	res, loss, err := named.Run(r.Context(), cmd, line.Options{Merge: req.Merge})
	tell(w, loss)
	body := execReply{
		ExitCode: res.ExitCode, TimedOut: res.TimedOut, StdoutOmitted: res.StdoutOmitted,
		StderrOmitted: res.StderrOmitted, StateLost: loss != "",
	}
	var outErr, errErr error
	body.Stdout, body.StdoutBase64, outErr = stream(res.Stdout)
	body.Stderr, body.StderrBase64, errErr = stream(res.Stderr)
	return finish(w, body, errors.Join(err, outErr, errErr))
}

// stream returns output as text, and as bytes too if the text is not exact.
func stream(d abi.Data) (text string, exact []byte, err error) {
	content, err := blob.Bytes(d)
	text, exact = spell(secret.MaskBytes(content))
	return text, exact, err
}

func spell(content []byte) (text string, exact []byte) {
	if utf8.Valid(content) {
		return string(content), nil
	}
	return string(bytes.ToValidUTF8(content, []byte("\uFFFD"))), content
}
