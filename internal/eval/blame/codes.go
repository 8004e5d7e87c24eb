package blame

import (
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// IsFatal reports whether every other trial would fail in the same way.
func IsFatal(err error) bool { return hasCode(err, abi.Unauthorized, abi.BadSettings) }

// IsTransient reports whether a fresh try may go better.
func IsTransient(err error) bool {
	return hasCode(err,
		abi.StartFailed, abi.Gone, abi.Unreachable, abi.SetupFailed, abi.PluginFault, abi.ModelUnavailable, Exhausted)
}

func hasCode(err error, codes ...abi.Code) bool {
	return err != nil && slices.Contains(codes, abi.AsError(err).Code)
}

// IsWreck reports whether a flag says that the agent left no sandbox to grade.
func IsWreck(flag string) bool { return flag == FlagBrokeSandbox || flag == FlagExhaustedMachine }
