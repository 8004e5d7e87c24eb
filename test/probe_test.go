package test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/plugin"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

const probePackage = "./test/testdata/probe"

// probeStep is one step of the probe's script.
type probeStep struct {
	Do   string
	Body any `json:",omitempty"`
}

type probeOutcome struct {
	Reply json.RawMessage
	Error *abi.Error
}

func probeScript(steps ...probeStep) abi.Data { return blob.FromString(pt.JSON(steps)) }

// startPlugin loads a test's plugin as one that was dropped in.
func startPlugin(t *testing.T, h *pt.Home, pkg string, m abi.Manifest, params pt.Params) *plugin.Running {
	t.Helper()
	m.Kind, m.ID = abi.Harness, "probe"
	a := h.App()
	configured, err := a.Plugins.Configure(m.Kind, pt.Choose(h.Plugin(pkg, m), params))
	pt.Must(t, err)
	running, err := a.Plugins.Start(t.Context(), configured)
	pt.Must(t, err)
	return running
}

// playProbe has the probe follow a script in one call.
func playProbe(ctx context.Context, p *plugin.Running, steps ...probeStep) (outcomes []probeOutcome, err error) {
	var answer abi.Answer
	if err := p.Call(ctx, abi.CallRun, abi.Assignment{Prompt: probeScript(steps...)}, &answer, nil); err != nil {
		return nil, err
	}
	err = json.NewDecoder(blob.Open(answer.Answer)).Decode(&outcomes)
	return outcomes, err
}

// wantCode fails the test unless err has a code and says each of the parts.
func wantCode(t *testing.T, err error, code abi.Code, parts ...string) {
	t.Helper()
	if wire, ok := err.(*abi.Error); err == nil || ok && wire == nil {
		t.Errorf("there was no error, want %s", code)
		return
	}
	if got := abi.AsError(err).Code; got != code {
		t.Errorf("error %s (%v), want %s", got, err, code)
	}
	pt.Contains(t, err.Error(), parts...)
}
