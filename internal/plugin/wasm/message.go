package wasm

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/paddock-run/paddock/abi"
)

// maxMessage bounds what a guest sends at once. Bulk belongs in blobs.
const maxMessage = 64 << 20

func decode(message []byte, v any) error {
	if len(message) > maxMessage {
		return fmt.Errorf("it sent a message of %d bytes, and the limit is %d", len(message), maxMessage)
	}
	if err := json.Unmarshal(message, v); err != nil {
		return fmt.Errorf("it sent %.60q, which is not a message of the ABI: %w", message, err)
	}
	return nil
}

// appendInput encodes an [abi.Input]. Package json would parse each body again.
func appendInput(b []byte, setup *abi.Setup, events []abi.Event) (_ []byte, err error) {
	field := func(name string, v any) {
		var encoded []byte
		if err == nil {
			encoded, err = json.Marshal(v)
		}
		b = append(append(b, name...), encoded...)
	}
	b = append(b, `{"events":[`...)
	for i, e := range events {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, `{"type":"`...), e.Type...), `","id":`...)
		b = strconv.AppendUint(b, e.ID, 10)
		if e.Method != "" {
			field(`,"method":`, e.Method)
		}
		if len(e.Body) > 0 {
			b = append(append(b, `,"body":`...), e.Body...)
		}
		if e.Error != nil {
			field(`,"error":`, e.Error)
		}
		b = append(b, '}')
	}
	b = append(b, ']')
	if setup != nil {
		field(`,"setup":`, setup)
	}
	return append(b, '}'), err
}
