package test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-run/paddock/internal/eval"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// page serves on one of this machine's loopback addresses, and counts its visits.
func page(t *testing.T, address string, secure bool) (url string, visits *atomic.Int64) {
	listener, err := net.Listen("tcp", address+":0")
	if err != nil {
		t.Skipf("it needs the address %s: %v", address, err)
	}
	visits = new(atomic.Int64)
	srv := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			visits.Add(1)
			_, _ = io.WriteString(w, "hay "+r.URL.RawQuery)
		}),
	}}
	if secure {
		srv.StartTLS()
	} else {
		srv.Start()
	}
	t.Cleanup(srv.Close)
	return srv.URL, visits
}

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := os.Stat("/usr/bin/" + name); err != nil {
		t.Skipf("it needs %s: %v", name, err)
	}
}

// shellRun has the reference solution for its agent.
func shellRun(h *pt.Home, env pt.Environment, tasks ...pt.Params) eval.Request {
	return eval.Request{
		Benchmark: pt.Choose("tasks", pt.Params{"dataset": h.Write("tasks.json", pt.JSON(tasks))}),
		Harness:   pt.Choose("oracle", nil), Environment: env.Choice(), Out: filepath.Join(h.Dir, "run"),
		Concurrency: len(tasks),
	}
}

func wantScores(t *testing.T, run pt.Outcome, dir string, want map[string]float64) {
	t.Helper()
	for id, score := range want {
		if trial := run.Trial(id); trial.Score == nil || *trial.Score != score {
			log, _ := os.ReadFile(filepath.Join(dir, trial.Dir, "verifier.log"))
			t.Errorf("%s: want %v, got %s\n%s", id, score, pt.JSON(trial), log)
		}
	}
}

const curl = "curl --silent --insecure --fail --max-time 60 "

func TestProxyHoldsASandboxToItsPolicy(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	needProgram(t, "curl")
	allowed, _ := page(t, "127.0.0.2", false)
	secure, _ := page(t, "127.0.0.2", true)
	other, otherVisits := page(t, "127.0.0.3", false)
	own, ownVisits := page(t, "127.0.0.1", false)
	byName := strings.Replace(own, "127.0.0.1", "localhost", 1)
	reaches := fmt.Sprintf(`[ "$(%s '%s?a=1;b')" = 'hay a=1;b' ] && %s %s`, curl, allowed, curl, secure)
	refused := fmt.Sprintf(`! %s %s && ! %[1]s --proxytunnel %[2]s && ! %[1]s --noproxy '' %[3]s && `+
		`! %[1]s --noproxy '*' %[4]s`, curl, other, byName, own)
	for name, c := range map[string]struct {
		env             string
		params          pt.Params
		agent, verifier string
		logged          string
	}{
		"bwrap, public": {
			"bwrap", pt.Params{"private_hosts": []string{"127.0.0.2"}}, reaches + " && " + refused, reaches,
			`"localhost" is a private address`,
		},
		"bwrap, then closed": {
			"bwrap", pt.Params{
				"network_policy": "allowlist", "allowed_hosts": []string{"127.0.0.2"},
				"verifier_network_policy": "no-network",
			}, reaches + " && " + refused + " && echo $http_proxy >proxy",
			"! " + curl + "--proxy $(cat proxy) " + allowed,
			`does not allow "127.0.0.3"`,
		},
		"docker, then opened": {
			"docker", pt.Params{
				"run_network_policy": "no-network", "verifier_network_policy": "allowlist",
				"allowed_hosts": []string{"127.0.0.2/32"}, "private_hosts": []string{"127.0.0.0/8"},
			}, "! " + curl + allowed, reaches + " && " + refused + ` && [ "$(wc -l </proc/net/route)" -le 1 ]`,
			`does not allow "localhost"`,
		},
		"docker, its daemon killed": {
			"docker", pt.Params{"network_policy": "allowlist", "allowed_hosts": []string{"127.0.0.2"}},
			refused + " && touch done && kill -9 $PPID", reaches, "127.0.0.3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := pt.NewHome(t)
			env := h.Use(c.env)
			maps.Copy(env.Params, c.params)
			req := shellRun(h, env, pt.Params{
				"id": "t", "prompt": c.agent + " && touch done", "verify": "[ -e done ] && " + c.verifier,
			})
			req.Harness = pt.Choose("command", pt.Params{"command": `. "$PROMPT_FILE"`})
			run := h.Run(req)
			wantScores(t, run, req.Out, map[string]float64{"t": 1})
			log, _ := os.ReadFile(filepath.Join(req.Out, run.Trial("t").Dir, "refused.log"))
			pt.Contains(t, string(log), c.logged)
		})
	}
	if n := otherVisits.Load() + ownVisits.Load(); n > 0 {
		t.Errorf("pages that were not allowed had %d visits", n)
	}
}

func TestProxyGoesByWayOfTheOperators(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	needProgram(t, "curl")
	secure, _ := page(t, "127.0.0.2", true)
	// It takes every name for that page.
	corporate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") == "" || r.Method != http.MethodConnect {
			_, _ = io.WriteString(w, r.Header.Get("Proxy-Authorization")+" "+r.URL.Host)
			return
		}
		far, err := net.Dial("tcp", strings.TrimPrefix(secure, "https://"))
		near, _, hijackErr := http.NewResponseController(w).Hijack()
		if err = errors.Join(err, hijackErr); err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}))
	defer corporate.Close()
	h := pt.NewHome(t)
	h.WriteConfig("http: {proxy: " + strings.Replace(corporate.URL, "//", "//me:pw@", 1) + "}")
	req := shellRun(h, h.Use("bwrap"), pt.Params{
		"id": "t", "prompt": "-", "solution": "true",
		"verify": curl + "https://barn.invalid | grep hay && " + curl +
			"http://barn.invalid | grep 'Basic.* barn.invalid'",
	})
	wantScores(t, h.Run(req), req.Out, map[string]float64{"t": 1})
}

// withOnly returns a PATH that has bwrap and the usual tools, and of the network's helpers only one, or none.
func withOnly(t *testing.T, helper string) string {
	dir := t.TempDir()
	tools, err := os.ReadDir("/usr/bin")
	pt.Must(t, err)
	for _, tool := range tools {
		if name := tool.Name(); name == helper || name != "pasta" && name != "slirp4netns" {
			pt.Must(t, os.Symlink("/usr/bin/"+name, filepath.Join(dir, name)))
		}
	}
	if goTool, err := exec.LookPath("go"); err == nil {
		return dir + ":" + filepath.Dir(goTool)
	}
	return dir
}

func TestEveryBwrapTrialHasItsOwnLoopback(t *testing.T) {
	t.Parallel()
	pt.Long(t)
	needProgram(t, "curl")
	needProgram(t, "python3")
	own, visits := page(t, "127.0.0.1", false)
	const serve = `echo $$ >page; /usr/bin/python3 -m http.server --bind 127.0.0.1 8431 >/dev/null 2>&1 & ` +
		`for i in $(seq 600); do ` + curl + `localhost:8431 >/dev/null && break; sleep 0.1; done; sleep 1`
	for _, helper := range []string{"none", "slirp4netns", "pasta"} {
		t.Run(helper, func(t *testing.T) {
			h := pt.NewHome(t)
			h.Env["PATH"] = withOnly(t, helper)
			env := h.Use("bwrap")
			// These helpers give the host's loopback the gateway's address, unless they are told not to.
			apart := "! " + curl + own + " && ! " + curl + "--noproxy '*' --connect-timeout 2 " +
				strings.Replace(own, "127.0.0.1", "10.0.2.2", 1)
			if routes, _ := os.ReadFile("/proc/net/route"); helper == "pasta" &&
				!regexp.MustCompile(`\n\S+\t00000000`).Match(routes) {
				t.Skip("pasta needs a default route")
			}
			if helper != "none" {
				needProgram(t, helper)
				apart += " && [ $(wc -l </proc/net/route) -gt 1 ]"
			}
			var tasks []pt.Params
			want := map[string]float64{}
			for i, solution := range []string{serve, serve, serve, serve, "sleep 1", "sleep 1"} {
				id := fmt.Sprint(i)
				want[id] = map[bool]float64{true: 1}[solution == serve]
				tasks = append(tasks, pt.Params{
					"id": id, "prompt": "-", "solution": strings.Replace(solution, "$$", id, 1),
					"verify": apart + " && " + curl + "localhost:8431/page >got && { [ ! -e page ] || cmp page got; }",
				})
			}
			req := shellRun(h, env, tasks...)
			wantScores(t, h.Run(req), req.Out, want)

			reach := append(append([]string{"session", "exec", "s"}, env.Flags()...), "--", "sh", "-c",
				curl+own+" || echo apart")
			session := h.Exec(0, reach...)
			h.Exec(0, "session", "close", "s")
			if helper == "none" {
				pt.Contains(t, session.Stderr, "shares this machine's network")
				visits.Add(-1)
			} else {
				pt.Contains(t, session.Stdout, "apart")
			}
			if n := visits.Load(); n != 0 {
				t.Errorf("the host's page had %d visits", n)
			}
			if left := processesIn(filepath.Dir(h.Dir)); left != nil {
				t.Errorf("these are left: %v", left)
			}
		})
	}
}

// processesIn returns the commands whose directory is under dir.
func processesIn(dir string) (commands []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if to, _ := os.Readlink(link); strings.HasPrefix(to, dir) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "cmdline"))
			commands = append(commands, string(command))
		}
	}
	return commands
}
