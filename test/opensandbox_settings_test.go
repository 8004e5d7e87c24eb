package test

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// run returns the arguments that run one small task.
func (o *osb) run(params paddocktest.Params, flags ...string) []string {
	tasks := o.home.Write("tasks.jsonl",
		`{"id":"one","prompt":"Write the file.","solution":"env | tee done","verify":"cat done"}`+"\n")
	args := []string{
		"run", "tasks", "oracle", "--benchmark-params", paddocktest.JSON(paddocktest.Params{"dataset": tasks}),
	}
	return append(append(args, o.with(params).Flags()...), flags...)
}

func osbShared(hostPath, envPath string) paddocktest.Params {
	return paddocktest.Params{"shared_storage": []any{paddocktest.Params{"host_path": hostPath, "env_path": envPath}}}
}

// osbGateway returns the address of a gateway in front of the server. It passes on
// the requests that intercept does not answer.
func osbGateway(
	t *testing.T, o *osb, intercept func(w http.ResponseWriter, r *http.Request, next http.Handler) bool,
) string {
	target, err := url.Parse(o.URL)
	paddocktest.Must(t, err)
	next := httputil.NewSingleHostReverseProxy(target)
	next.FlushInterval = -1
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or a quick reply closes the body under the proxy
		if !intercept(w, r, next) {
			next.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(gateway.Close)
	return gateway.URL
}

func TestOpenSandboxBadSettings(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	for _, c := range []struct {
		params paddocktest.Params
		want   []string
	}{
		{paddocktest.Params{"image": nil}, []string{"image is required", "-E image=NAME", "environments.opensandbox"}},
		{
			paddocktest.Params{"entrypoint": "bash -lc serve", "resourses": 1},
			[]string{"entrypoint", "resourses", `"resources"`},
		},
		{paddocktest.Params{
			"domain": o.URL + "/v1", "snapshot": "s", "default_workspace_root": "work",
			"resources": paddocktest.Params{"memory": "lots"},
			"metadata":  paddocktest.Params{"team": "a b", "paddock.run": "x"},
			"volumes":   []any{paddocktest.Params{"path": "/data"}},
			"shared_storage": []any{
				paddocktest.Params{"host_path": o.home.Dir + "/../work", "env_path": "/"},
				paddocktest.Params{"host_path": o.home.Dir + "/absent", "env_path": "mnt"},
			},
		}, []string{
			"without /v1", "together with image", "default_workspace_root", "not an amount of memory",
			"a value of at most 63", "are reserved",
			"either host_path or pvc", "shared_storage", `must not contain ".."`, "root directory",
			"not a directory on this machine", `"mnt" is not an absolute path`,
		}},
	} {
		paddocktest.Contains(t, o.home.Exec(2, o.run(c.params)...).Stderr, c.want...)
	}
	if n := o.Requests(opensandboxtest.OpCreate); n != 0 {
		t.Errorf("%d creates were sent", n)
	}
}

// One case or more for each row of the table in docs/opensandbox.md.
func TestOpenSandboxTroubleshooting(t *testing.T) {
	t.Parallel()
	offline := paddocktest.Params{"network_policy": "no-network", "ready_timeout_seconds": 1.5}
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	for name, c := range map[string]struct {
		egress opensandboxtest.Egress
		params paddocktest.Params
		code   abi.Code
		want   string
	}{
		"wrong key":       {"", paddocktest.Params{"api_key": "not-the-key"}, abi.Unauthorized, "check api_key"},
		"another service": {"", paddocktest.Params{"domain": elsewhere.URL}, abi.BadSettings, "check domain"},
		"unknown image": {
			"", paddocktest.Params{"image": opensandboxtest.MissingImage}, abi.BadSettings, "registry_auth",
		},
		"unknown snapshot": {
			"", paddocktest.Params{"image": nil, "snapshot": "absent"}, abi.BadSettings, "the snapshot absent exists",
		},
		"never ready": {
			"", paddocktest.Params{"image": opensandboxtest.DeafImage, "ready_timeout_seconds": 0.2}, abi.StartFailed,
			"raise ready_timeout_seconds",
		},
		"entrypoint ends": {
			"", paddocktest.Params{"image": opensandboxtest.DeafImage, "entrypoint": []string{"false"}},
			abi.StartFailed, "entrypoint keeps running",
		},
		"too many CPUs": {
			"", paddocktest.Params{"resources": paddocktest.Params{"cpu": 900}}, abi.BadSettings,
			"units and sizes in resources",
		},
		"too long a life": {
			"", paddocktest.Params{"lifecycle_seconds": 999_999}, abi.BadSettings, "lower lifecycle_seconds",
		},
		"storage unshared": {"", osbShared(t.TempDir(), "/mnt/absent"), abi.BadSettings, "read and search env_path"},
		"volume disallowed": {
			"", paddocktest.Params{"volumes": []any{paddocktest.Params{"path": "/v", "host_path": t.TempDir()}}},
			abi.BadSettings, "host paths that the server allows",
		},
		"policy refused": {opensandboxtest.EgressRefused, offline, abi.BadSettings, `"dns+nft"`},
		"policy half kept": {
			opensandboxtest.EgressDNS, paddocktest.Params{"network_policy": "no-network"}, abi.BadSettings,
			"does not block addresses",
		},
		"policy dropped": {opensandboxtest.EgressIgnored, offline, abi.BadSettings, "no egress sidecar"},
	} {
		t.Run(name, func(t *testing.T) {
			o := startOSB(t, opensandboxtest.Options{Egress: c.egress}, c.params)
			p := o.provider()
			_, err := p.Create(t.Context(), p.DefaultSpec())
			osbWantError(t, err, c.code, c.want)
			o.wantNoneLeft(t)
		})
	}
}

func TestOpenSandboxParameters(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	o := startOSB(t, opensandboxtest.Options{Newer: true, HostPaths: []string{shared}}, paddocktest.Params{
		"image": opensandboxtest.PrivateImage,
		"registry_auth": paddocktest.Params{
			"registry.test": paddocktest.Params{
				"username": opensandboxtest.RegistryUser, "password": opensandboxtest.RegistryPassword,
			},
		},
		"entrypoint":             []string{"sleep", "1000"},
		"metadata":               paddocktest.Params{"example.com/team": "evals"},
		"default_workspace_root": "/srv/job/",
		"env_variables":          paddocktest.Params{"WORKERS": 4},
		"resources":              paddocktest.Params{"cpu": 2, "memory": "1.5Gi"},
		"resource_requests":      paddocktest.Params{"memory": "0.5Gi"},
		"lifecycle_seconds":      600,
		"volumes": []any{
			paddocktest.Params{"path": "/mnt/first", "host_path": shared, "read_only": true},
		},
		"shared_storage": []any{
			paddocktest.Params{"host_path": shared, "env_path": "/mnt/first"},
			paddocktest.Params{"host_path": shared + "/tree", "env_path": "/usr"},
		},
		"api_key": nil, "domain": nil,
	})
	o.home.Env["OPEN_SANDBOX_API_KEY"], o.home.Env["OPENSANDBOX_API_KEY"] = osbKey, "the weaker variable"
	o.home.Env["OPENSANDBOX_URL"] = strings.TrimPrefix(o.URL, "http://")
	paddocktest.Must(t, os.Chmod(o.home.Write(shared+"/tree/tool", "shared\n"), 0o775))
	paddocktest.Must(t, os.Symlink(o.home.Write("outside", "private\n"+strings.Repeat(" ", 2<<20)), shared+"/link"))
	p := o.provider()

	spec := p.DefaultSpec()
	spec.Resources.CPUs, spec.Platform, spec.MinLifetimeMS = 0.5, "linux/arm64", 1e9 // past the server's cap
	box, err := p.Create(t.Context(), spec)
	paddocktest.Must(t, err)
	got := o.Live()[0]
	listed, err := p.List(t.Context(), nil)
	paddocktest.Must(t, err)
	for name, pair := range map[string][2]any{
		"entrypoint": {got.Entrypoint, []string{"sleep", "1000"}},
		"metadata":   {got.Metadata["example.com/team"], "evals"},
		"limits":     {got.Limits, map[string]string{"cpu": "0.5", "memory": "1536Mi"}},
		"requests":   {got.Requests, map[string]string{"memory": "512Mi"}},
		"platform":   {got.Platform, "linux/arm64"},
		"lifetime":   {time.Duration(box.ExpiresMS-box.CreatedMS) * time.Millisecond, 10 * time.Minute},
		"variables":  {got.Env["WORKERS"] + osbShell(t, box, "printf $WORKERS"), "44"},
		"workspace":  {box.Workspace + " " + listed[0].Workspace, "/srv/job /srv/job"},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s = %v, want %v", name, pair[0], pair[1])
		}
	}

	t.Run("shared storage", func(t *testing.T) {
		var sent uploadCounter
		daemon := box.Provider().Daemon
		box.Provider().Daemon = func(s abi.Sandbox) sandbox.Daemon { sent.Daemon = daemon(s); return &sent }
		defer func() { box.Provider().Daemon = daemon }()
		for i, c := range []struct {
			source, dest string
			uploads      int
		}{{"/tree", "copy", 0}, {"/tree/tool", "bin/tool", 0}, {"/link", "linked", 1}} {
			source, err := sandbox.HostPath(shared + c.source)
			paddocktest.Must(t, err)
			paddocktest.Must(t, box.CopyIn(t.Context(), source, c.dest))
			if sent.uploads != c.uploads {
				t.Errorf("copy %d made %d uploads", i, sent.uploads)
			}
		}
		got := osbShell(t, box, "cd /srv/job; cat copy/tool bin/tool; head -n 1 linked; stat -c %a copy/tool bin/tool")
		if got != "shared\nshared\nprivate\n775\n775\n" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("execd wants its token", func(t *testing.T) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet,
			o.URL+"/sandboxes/"+box.Handle+"/proxy/44772/ping", nil)
		paddocktest.Must(t, err)
		req.Header.Set("OPEN-SANDBOX-API-KEY", osbKey)
		res, err := http.DefaultClient.Do(req)
		paddocktest.Must(t, err)
		paddocktest.Must(t, res.Body.Close())
		if res.StatusCode != http.StatusUnauthorized {
			t.Errorf("a request without it got %s", res.Status)
		}
		osbShell(t, o.provider().Attach(box.Sandbox), "true") // another process derives it
	})
	t.Run("a task's unknown image fails only that task", func(t *testing.T) {
		_, err := p.Create(t.Context(), abi.SandboxSpec{Image: opensandboxtest.MissingImage})
		osbWantError(t, err, abi.StartFailed, opensandboxtest.MissingImage)
	})
}

func TestOpenSandboxBehindAGateway(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	var onCreate atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]
	o.env.Params["registry_auth"] = paddocktest.Params{
		"registry.test": paddocktest.Params{"username": "u", "password": "for-one-registry"},
	}
	o.env.Params["domain"] = osbGateway(t, o, func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/team")
		if r.Method != http.MethodPost || r.URL.Path != "/v1/sandboxes" {
			return false
		}
		handle := onCreate.Swap(nil)
		if handle != nil {
			(*handle)(w, r, next)
		}
		return handle != nil
	}) + "/team/"
	p := o.provider()

	for name, handle := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
		"a create that outlasts the gateway is waited for": func(
			w http.ResponseWriter, r *http.Request, next http.Handler,
		) {
			var body json.RawMessage
			_ = json.NewDecoder(r.Body).Decode(&body) // the server would refuse an empty one
			late := httptest.NewRequest(r.Method, r.URL.Path, strings.NewReader(string(body)))
			late.Header = r.Header.Clone()
			time.AfterFunc(300*time.Millisecond, func() { next.ServeHTTP(httptest.NewRecorder(), late) })
			http.Error(w, "<h1>Gateway Timeout</h1>", http.StatusGatewayTimeout)
		},
		"a clash of ports is tried again": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			var body struct{ Image struct{ Auth any } }
			if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Image.Auth != nil {
				t.Errorf("an image of another registry came with %v (%v)", body.Image.Auth, err)
			}
			http.Error(w, `{"code":"DOCKER::SANDBOX_START_FAILED","message":"Bind for 0.0.0.0:50123 failed: port is `+
				`already allocated"}`, http.StatusInternalServerError)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onCreate.Store(&handle)
			before := o.Requests(opensandboxtest.OpCreate)
			osbShell(t, paddocktest.Box(t, p), "true")
			if o.Requests(opensandboxtest.OpCreate) != before+1 {
				t.Errorf("the server got %d creates", o.Requests(opensandboxtest.OpCreate)-before)
			}
		})
	}
}

func TestOpenSandboxDirectAccess(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{},
		paddocktest.Params{"use_server_proxy": false, "network_policy": "no-network"})
	box := paddocktest.Box(t, o.provider())
	got := osbShell(t, box, "echo direct")
	if got != "direct\n" || o.Requests(opensandboxtest.OpDirect) < o.Requests(opensandboxtest.OpCommand) {
		t.Errorf("got %q in %d direct requests", got, o.Requests(opensandboxtest.OpDirect))
	}
	if n := o.Requests(opensandboxtest.OpDirectWithKey); n != 0 {
		t.Errorf("the API key went to the sandbox %d times", n)
	}
	o.Kill(box.Handle)
	_, err := box.Exec(t.Context(), abi.Command{Shell: "true"})
	osbWantError(t, err, abi.Gone)

	// By another name, the server's endpoints are on another host.
	o.env.Params["domain"] = strings.Replace(o.URL, "127.0.0.1", "localhost", 1)
	p := o.provider()
	_, err = p.Create(t.Context(), p.DefaultSpec())
	osbWantError(t, err, abi.BadSettings, "direct_hosts")
	o.wantNoneLeft(t)
	o.env.Params["direct_hosts"] = []string{"127.0.0.1"}
	paddocktest.Box(t, o.provider())
}

func TestOpenSandboxKeepsSecrets(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, paddocktest.Params{
		"image": opensandboxtest.PrivateImage,
		"registry_auth": paddocktest.Params{
			"registry.test": paddocktest.Params{
				"username": opensandboxtest.RegistryUser, "password": opensandboxtest.RegistryPassword,
			},
		},
	})
	echo := osbGateway(t, o, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		dump, _ := httputil.DumpRequest(r, true)
		_, body, _ := strings.Cut(string(dump), `"auth"`)
		http.Error(w, r.Header.Get("OPEN-SANDBOX-API-KEY")+body, http.StatusBadRequest)
		return true
	})
	var egressToken atomic.Value
	watched := osbGateway(t, o, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if token := r.Header.Get("OPENSANDBOX-EGRESS-AUTH"); token != "" {
			egressToken.Store(token)
		}
		return false
	})
	kept := o.home.Exec(0, o.run(paddocktest.Params{"domain": watched, "run_network_policy": "no-network"}, "--trace",
		"--json", "--keep-environment", "--out", "kept")...)
	paddocktest.Contains(t, kept.Stdout, `"passed": 1`)
	live := o.Live()
	if len(live) != 1 {
		t.Fatalf("%d sandboxes were kept", len(live))
	}
	echoed := o.home.Exec(2, o.run(paddocktest.Params{"domain": echo}, "--verbose", "--out", "echoed")...)
	paddocktest.Contains(t, echoed.Stderr, opensandboxtest.RegistryUser)

	texts := map[string]string{"the output": kept.Stdout + kept.Stderr + echoed.Stdout + echoed.Stderr}
	paddocktest.Must(t,
		filepath.WalkDir(filepath.Dir(o.home.Dir), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				var content []byte
				content, err = os.ReadFile(name)
				texts[name] = string(content)
			}
			return err
		}))
	for name, text := range texts {
		for _, secret := range []string{
			osbKey, opensandboxtest.RegistryPassword, live[0].Env["EXECD_ACCESS_TOKEN"], egressToken.Load().(string),
		} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds the secret %q", name, secret)
			}
		}
	}
}

type uploadCounter struct {
	sandbox.Daemon
	uploads int
}

func (u *uploadCounter) Call(ctx context.Context, c line.Call) error {
	if c.In.Len() > 0 {
		u.uploads++
	}
	return u.Daemon.Call(ctx, c)
}
