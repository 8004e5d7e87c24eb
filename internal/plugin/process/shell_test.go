package process

import (
	"context"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/shell"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// The command ends and is canceled, and its client reports that only after the kit has tried to stop it.
func TestACancelThatCrossesWithTheEndSparesServices(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("needs setsid, to keep the command apart from its client")
	}
	var r Runner
	var clients atomic.Int32
	env, stopped := []string{"PATH=" + os.Getenv("PATH")}, make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = guest.WithHost(ctx, func(ctx context.Context, _ string, request, reply any) error {
		if sleep, ok := request.(abi.Sleep); ok {
			wait.Sleep(ctx, wire.Millis(sleep.MS))
			return ctx.Err()
		}
		client, number := request.(abi.Process), clients.Add(1)
		res, err := r.Run(ctx, &client, env)
		switch number {
		case 1:
			cancel()
			<-stopped
		case 2:
			close(stopped)
		}
		*reply.(*abi.ProcessResult) = res
		return err
	})
	box := shell.Sandbox{
		Client: func(_ string, argv []string) abi.Process {
			return abi.Process{Argv: append([]string{"setsid", "-fw"}, argv...)}
		},
		Diagnose: func(context.Context, abi.ExecResult) error { return nil },
	}
	dir := t.TempDir()
	const service = `{ until [ -e asked ]; do sleep 0.05; done; : >answered; } & :`
	if _, err := box.Exec(ctx, abi.Command{Shell: service, Cwd: dir, LeaderOnly: true}); err != nil {
		t.Fatal(err)
	}
	ask := abi.Process{
		Argv: []string{"sh", "-c", `: >asked; until [ -e answered ]; do sleep 0.05; done`}, Dir: dir, TimeoutMS: 20_000,
	}
	if res, err := r.Run(t.Context(), &ask, env); err != nil || res.TimedOut {
		t.Errorf("the service has gone: %v", err)
	}
}
