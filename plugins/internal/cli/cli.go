// Package cli runs the programs by which Environments reach their providers.
package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Run runs a program, which messages call what. Any exit but 0 is [abi.Internal], with the end of its stderr.
// A program that is not installed is [abi.BadSettings], with the remedy.
func Run(ctx context.Context, what, remedy string, p abi.Process) (stdout abi.Data, err error) {
	res, err := guest.Run(ctx, p)
	switch {
	case errors.Is(err, abi.Unsupported):
		return stdout, abi.Errorf(abi.BadSettings, "%v; %s", err, remedy)
	case err != nil:
		return stdout, err
	case res.Canceled:
		return stdout, &abi.Error{Code: abi.Canceled, Message: what + " was canceled", Started: true}
	case res.TimedOut:
		return stdout, &abi.Error{Code: abi.Unreachable, Message: what + " did not answer in time", Started: true}
	case res.ExitCode != 0:
		return res.Stdout, abi.Errorf(abi.Internal, "%s: %s", what, guest.Excerpt(ctx, res.Stderr))
	}
	return res.Stdout, nil
}

// Says reports whether an error has any of the lower-case phrases. Programs
// tell their failures apart in no other way.
func Says(err error, phrases ...string) bool {
	for _, phrase := range phrases {
		if err != nil && strings.Contains(strings.ToLower(err.Error()), phrase) {
			return true
		}
	}
	return false
}

// Unless returns nil for an error that only says the work was already done.
func Unless(err error, phrases ...string) error {
	if Says(err, phrases...) {
		return nil
	}
	return err
}
