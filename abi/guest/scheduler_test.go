package guest

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// sleeper sleeps, and if that fails says so in a request of its own.
type sleeper struct{ MS int64 }

func (s *sleeper) Run(ctx context.Context, _ abi.Assignment) (abi.Answer, error) {
	err := do(ctx, abi.RequestSleep, abi.Sleep{MS: s.MS})
	if err != nil {
		Warnf(ctx, "woken")
	}
	return abi.Answer{Answer: abi.Text("rested")}, err
}

func TestEventsBecomeActions(t *testing.T) {
	RegisterHarness(&sleeper{})
	for _, turn := range []struct{ input, want string }{
		{
			`{"setup":{"params":{"ms":5}},"events":[{"type":"call","id":7,"method":"run"}]}`,
			`{"type":"request","call":7,"id":1,"method":"sleep","body":{"ms":5}}`,
		},
		{
			`{"events":[{"type":"call","id":8,"method":"run"}]}`,
			`{"type":"request","call":8,"id":2,"method":"sleep","body":{"ms":5}}`,
		},
		{`{"events":[{"type":"reply","id":1}]}`, `{"type":"result","call":7,"body":{"answer":{"text":"rested"}}}`},
		{`{"events":[{"type":"cancel","id":8}]}`, `{"type":"abort","call":8,"id":2}`},
		{
			`{"events":[{"type":"reply","id":2,"error":{"code":"canceled"}}]}`,
			`{"type":"request","call":8,"id":2,"method":"log","body":{"level":"warn","message":"woken"}}`,
		},
		{
			`{"events":[{"type":"reply","id":2}]}`,
			`{"type":"result","call":8,"error":{"code":"canceled","message":"canceled"}}`,
		},
		{
			`{"events":[{"type":"call","id":9,"method":"fly"}]}`, `{"type":"result","call":9,` +
				`"error":{"code":"unsupported","message":"the plugin has no method \"fly\""}}`,
		},
	} {
		// With threads, a call's goroutine can still be running when a step returns.
		var out struct{ Actions []json.RawMessage }
		for input := turn.input; len(out.Actions) == 0; input = `{}` {
			if err := json.Unmarshal(instance.step([]byte(input), nil), &out); err != nil {
				t.Fatal(err)
			}
		}
		if len(out.Actions) != 1 || string(out.Actions[0]) != turn.want {
			t.Fatalf("after %s:\n got %s\nwant %s", turn.input, out.Actions, turn.want)
		}
	}
}
