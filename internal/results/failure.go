package results

import "github.com/paddock-run/paddock/abi"

// Failure returns why an errored trial has no score, even if its record does not say.
func (t *Trial) Failure() Error {
	if t.Error == nil {
		return Error{Code: abi.Internal, Message: "the record gives no cause"}
	}
	return *t.Error
}
