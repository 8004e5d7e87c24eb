package main

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// upload is a host directory as a sandbox is to get it. The zero upload is nothing.
type upload struct {
	Source string   `json:"source,omitempty"`
	Omit   []string `json:"omit,omitempty"`
	Follow []string `json:"follow,omitempty"`
	// Private says that only its owner can read some of it, as after a checkout with umask 077.
	Private bool `json:"private,omitempty"`
}

// copyIn writes as root, as Harbor does.
func (s *step) copyIn(ctx context.Context, box guest.Sandbox, u upload, dest string) error {
	if u.Source == "" {
		return nil
	}
	req := abi.SandboxCopy{
		Sandbox: string(box), Source: u.Source, Path: dest, Omit: u.Omit, Follow: u.Follow, User: s.root,
	}
	if _, err := guest.Request[abi.Empty](ctx, abi.RequestSandboxCopy, req); err != nil {
		return fmt.Errorf("upload %s: %w", u.Source, err)
	}
	return nil
}

// install copies directories over the one that holds script, and makes that fit to
// run. Then it runs the further lines, which spares a command.
func (s *step) install(
	ctx context.Context, box guest.Sandbox, uploads []upload, script string, further ...string,
) error {
	dir := path.Dir(script)
	lines := []string{
		`[ -f "$2" ] || { echo "$2 is missing" >&2; exit 1; }`, `mend "$2" "$1/"`, `chmod a+rx "$1" "$2" || exit`,
	}
	for _, u := range uploads {
		if err := s.copyIn(ctx, box, u, dir); err != nil {
			return err
		}
		if u.Private {
			lines = append(lines, `chmod -R a+rX "$1/" || exit`)
		}
	}
	_, err := s.admin(ctx, box, "install "+dir, crlfKit+strings.Join(append(lines, further...), "\n"), dir, script)
	return err
}
