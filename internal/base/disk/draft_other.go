//go:build !linux

package disk

import (
	"errors"
	"os"
)

func openUnnamed(*os.File) (fd int, err error) { return 0, errors.ErrUnsupported }

func linkUnnamed(_, _ *os.File, _ string) error { return errors.ErrUnsupported }
