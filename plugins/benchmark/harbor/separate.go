package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// makeRoom takes a kind and a path for each artifact. It empties the place of a
// directory, so that what the agent deleted is gone here too. It prints something
// if the image has the tests.
const makeRoom = `
[ ! -f /tests/test.sh ] || echo yes
afresh /logs/agent 777
afresh /logs/artifacts 777
afresh /logs/verifier 777
while [ $# != 0 ]; do
	dir=$2
	if [ "$1" = file ]; then
		dir=${2%/*}/
	elif [ "$dir" != / ]; then
		is_dir "$dir" || rm -f "$dir"
		find "$dir" -mindepth 1 -maxdepth 1 -exec rm -rf {} + 2>/dev/null
	fi
	mkdir -p "$dir" || exit
	[ -k "$dir" ] || chmod 777 "$dir"
	shift 2
done
exit 0`

// unlinkTests removes the links, under the paths that it is given, that lead into /tests.
const unlinkTests = `
find "$@" -type l -exec sh -c 'for l; do case $(readlink -f "$l")/ in /tests/*) rm -f "$l" ;; esac; done' sh {} +
exit 0`

// moveTo makes a verifier's sandbox ready, with what it is to see of the agent's work.
func (s *step) moveTo(ctx context.Context, box guest.Sandbox, found []artifact) error {
	if s.CarryWorkspace {
		if s.workspace == "/" {
			return errors.New("fresh_verifier cannot carry a workspace that is / itself; give the task a workdir")
		}
		found = append(found, artifact{Source: s.workspace, kind: abi.TypeDirectory})
	}
	if err := s.start(ctx, box, s.VerifierStart); err != nil {
		return err
	}
	var places, sources []string
	for _, a := range found {
		places, sources = append(places, a.kind, a.Source), append(sources, a.Source)
	}
	hasTests, err := s.admin(ctx, box, "make room for the artifacts", dirsKit+makeRoom, places...)
	if err != nil {
		return err
	}
	for _, a := range found {
		if err := s.carry(ctx, box, a); err != nil {
			return err
		}
	}
	if _, err := s.admin(ctx, box, "make /logs/verifier", dirsKit+`drop_rewards; mkdir -p "$WORKSPACE"`); err != nil {
		return err
	}
	tests := s.Tests
	if s.OwnImage && hasTests != "" {
		tests = nil
	}
	if err := s.installTests(ctx, box, tests); err != nil {
		return err
	}
	if s.CarryWorkspace {
		if _, err := s.admin(ctx, box, "remove links to /tests", unlinkTests, sources...); err != nil {
			return err
		}
	}
	if !s.Last {
		return nil
	}
	return guest.Main.Destroy(ctx)
}

// carry copies an artifact. A task that was written for a shared verifier may
// need its modes, its owner and links to the system, as a virtual environment does.
func (s *step) carry(ctx context.Context, box guest.Sandbox, a artifact) error {
	req := abi.SandboxTransfer{From: string(a.Service.box()), To: string(box), Path: a.Source, Exclude: a.Exclude}
	if !s.CarryWorkspace {
		req.User, req.Confine = s.root, true
	}
	_, err := guest.Request[abi.Empty](ctx, abi.RequestSandboxTransfer, req)
	if err != nil && !errors.Is(err, abi.NotFound) {
		return fmt.Errorf("carry %s to the verifier: %w", a.Source, err)
	}
	return nil
}
