package host

import (
	"errors"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// failure is an error as callers get it. It matches what its cause does, such as
// the error of a caller's own reader, but unwraps only to an [abi.Error].
type failure struct {
	coded *abi.Error
	cause error
}

func public(err error) error {
	if err == nil {
		return nil
	}
	coded := abi.AsError(err)
	coded.Message = secret.Mask(coded.Message)
	return &failure{coded, err}
}

func (f *failure) Error() string        { return f.coded.Message }
func (f *failure) Unwrap() error        { return f.coded }
func (f *failure) Is(target error) bool { return errors.Is(f.cause, target) }
