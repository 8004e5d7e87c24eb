package capability

import (
	"errors"
	"testing"

	"github.com/paddock-run/paddock/abi"
)

// A plugin written for a later host must learn that this one lacks its way to stream.
func TestUnknownStreamIsRefusedUnsent(t *testing.T) {
	if _, err := new(Server).http(t.Context(), abi.HTTPRequest{Stream: "events"}); !errors.Is(err, abi.Unsupported) {
		t.Errorf("got %v", err)
	}
}
