package test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// A command ignores neither INT nor QUIT, whether it is followed or polled, and
// whichever shell execd starts it from.
func TestOpenSandboxCommandsHearSignals(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	for _, id := range []string{"opensandbox", "opensandbox-real"} {
		for name, shell := range map[string]string{
			"no bash": `exec /bin/sh "$@"`,
			// The real execd does this to a command that starts just as another ends.
			"INT ignored": `trap '' INT; exec /bin/bash "$@"`,
		} {
			t.Run(id+"/"+name, func(t *testing.T) {
				h := paddocktest.NewHome(t)
				env := h.Use(id)
				env.Params["env_variables"] = map[string]string{"PATH": "/tmp/bin:/usr/bin:/bin"}
				box := paddocktest.Box(t, h.Provider(env.Choice()))
				paddocktest.Must(t, box.Upload(t.Context(),
					abi.File{Path: "/tmp/bin/bash", Data: abi.Text("#!/bin/sh\n" + shell), Mode: 0o755}))

				const n = 68 // more than are followed
				var commands sync.WaitGroup
				for i := range n {
					commands.Go(func() {
						signal := 2 + i%2
						res, err := box.Exec(t.Context(), abi.Command{TimeoutMS: 300_000, Shell: fmt.Sprintf(
							`ulimit -c 0; : >%d; until set -- *; [ $# = %d ]; do sleep 1; done; kill -%d $$`,
							i, n, signal)})
						if err != nil || res.ExitCode != 128+signal {
							t.Errorf("after signal %d: exit code %d, %v", signal, res.ExitCode, err)
						}
					})
				}
				commands.Wait()
			})
		}
	}
}
