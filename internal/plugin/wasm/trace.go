package wasm

import (
	"encoding/json"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// tracer logs one guest's messages. Only the guest can tell a token in what a
// provider said, so a message to it is logged once it has had its say.
type tracer struct {
	log       zerolog.Logger
	direction string
	held      []byte
}

func (t *tracer) isOn() bool { return t.log.GetLevel() <= zerolog.TraceLevel }

func (t *tracer) toGuest(direction string, message []byte) {
	if t.isOn() {
		t.direction, t.held = direction, message
	}
}

func (t *tracer) fromGuest(direction string, message []byte, actions ...abi.Action) {
	if !t.isOn() {
		return
	}
	for _, action := range actions {
		var keep abi.SecretKeep
		if action.Method == abi.RequestSecretKeep && json.Unmarshal(action.Body, &keep) == nil {
			secret.Register(keep.Value)
		}
	}
	t.flush()
	t.log.Trace().Bytes("abi", message).Msg(direction)
}

func (t *tracer) flush() {
	if t.held != nil {
		t.log.Trace().Bytes("abi", t.held).Msg(t.direction)
		t.held = nil
	}
}
