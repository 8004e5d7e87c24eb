package command

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/browsertest"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// startView returns the address of "paddock view" on the home's runs.
func startView(t *testing.T, h *pt.Home) string {
	pt.Must(t, os.Mkdir(filepath.Join(h.Dir, "runs"), 0o755))
	view := h.Command("view", "--listen", "127.0.0.1:0")
	said, err := view.StdoutPipe()
	pt.Must(t, err)
	pt.Must(t, view.Start())
	t.Cleanup(func() { _ = view.Wait() }) // the end of the test kills it
	address, err := bufio.NewReader(said).ReadString('\n')
	pt.Must(t, err)
	return strings.TrimSpace(address)
}

// TestARunIsWatchedLive lets the model reply once at a time, and watches the page follow.
func TestARunIsWatchedLive(t *testing.T) {
	for _, agent := range []string{"react", "claude-code", "codex"} {
		t.Run(agent, func(t *testing.T) {
			b := browsertest.Start(t)
			h, env, args := pt.NewHome(t), "local", []string{"run", "tasks", "react", "m"}
			if agent != "react" {
				h, env = withPrograms(t), "docker"
				args = []string{"run", "tasks", "command", "m", "-H", "preset=" + agent}
			}
			replies := make(chan struct{})
			server := modeltest.Start(t, modeltest.Options{Script: func(r *modeltest.Request) modeltest.Reply {
				if strings.Contains(r.Prompt(), "Write the feed") && r.Turn() > 0 {
					select {
					case <-replies:
					case <-t.Context().Done():
					}
				}
				if r.Turn() < 2 {
					return shellCall(r, fmt.Sprintf("echo hay%d >>feed; echo bale-$((%[1]d + 70))", r.Turn()))
				}
				return modeltest.Reply{Text: "That makes **1,234** bales."}
			}})
			h.WriteConfig("models: {m: {prices: {input: 1000, output: 1000}}}")
			h.Write("tasks.json", pt.JSON([]task{
				{"id": "count", "prompt": "Count the bales.", "target": "1243", "match": "number"},
				{"id": "feed", "prompt": "Write the feed.", "setup": "echo oats >feed", "verify": "grep hay1 feed"},
			}))
			args = append(append(args, h.Use(env).Flags()...), server.Flags(abi.ProtocolOpenAI)...)
			address := startView(t, h)
			running := h.Command(append(args, "-B", "dataset=tasks.json", "--out", "runs/a", "--concurrency", "1")...)
			var said strings.Builder
			running.Stdout, running.Stderr = io.Discard, &said
			pt.Must(t, running.Start())

			b.Open(address)
			b.Shows("#running", "Running now: 1", "feed", "agent")
			b.Shows("#scores", "1 running", "$")
			pt.Contains(t, h.Exec(0, "report", "runs/a").Stdout, "1 running")
			b.Photograph("live-" + agent)
			b.Click("#running button")
			b.Shows("article", "running: agent", "bale-70")
			replies <- struct{}{}
			b.Shows("article", "running: agent", "bale-71")
			replies <- struct{}{}
			b.Shows("article", "passed", "bale-70", "bale-71", "1,234", " oats\n+hay0\n+hay1")
			if err := running.Wait(); err != nil {
				t.Fatalf("%v: %s", err, &said)
			}
			b.Photograph("trial-" + agent)
			b.Press("Escape")
			b.Await(`document.querySelector("#running").hidden`)
			b.Shows("#scores", "0.500")
			b.WentWell()

			b.Open(address + "&" + url.Values{"task": {"count"}}.Encode())
			b.Shows(".output pre", "read:     1,234", `expected: "1243"`)
		})
	}
}
