package test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/testing/opensandboxtest"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func isCreate(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Path == "/v1/sandboxes"
}

// refuseCreates has a gateway answer the first creates as Kubernetes would.
func refuseCreates(t *testing.T, o *osb, count int64, status int, code, message string) {
	var creates atomic.Int64
	o.env.Params["domain"] = osbGateway(t, o, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if !isCreate(r) || creates.Add(1) > count {
			return false
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, pt.JSON(pt.Params{"code": code, "message": message}))
		return true
	})
}

func TestOpenSandboxWaitsForRoomInAQuota(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	refuseCreates(t, o, 2, http.StatusForbidden, "KUBERNETES::QUOTA_EXCEEDED",
		"exceeded quota: q, requested: cpu=1, used: cpu=4, limited: cpu=4")
	r := o.home.Exec(0, o.run(nil, "--retries", "0")...)
	pt.Contains(t, r.Stderr+r.Stdout, "quota is full", "1 passed")
}

func TestOpenSandboxSaysWhyKubernetesRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status              int
		code, message, want string
		kind                abi.Code
	}{
		{
			403, "KUBERNETES::QUOTA_EXCEEDED", "requested: cpu=2, used: cpu=0, limited: cpu=1",
			"more than the whole quota", abi.BadSettings,
		},
		{504, "KUBERNETES::POD_READY_TIMEOUT", "the pod was not ready", "can pull the image", abi.StartFailed},
	} {
		o := startOSB(t, opensandboxtest.Options{}, nil)
		refuseCreates(t, o, 1, c.status, c.code, c.message)
		p := o.provider()
		_, err := p.Create(t.Context(), p.DefaultSpec())
		osbWantError(t, err, c.kind, c.code, c.want)
	}
}

func TestOpenSandboxSlowCreateDoesNotBlameTheAddress(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, pt.Params{"create_timeout_seconds": 0.2, "ready_timeout_seconds": 0.1})
	o.env.Params["domain"] = osbGateway(t, o, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if isCreate(r) {
			_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice its client go
			<-r.Context().Done()
		}
		return isCreate(r)
	})
	p := o.provider()
	_, err := p.Create(t.Context(), p.DefaultSpec())
	osbWantError(t, err, abi.Unreachable, "create_timeout_seconds")
	refuteInText(t, "domain", err.Error())
}

func TestOpenSandboxShowsAFailedEntrypointsOutput(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{},
		pt.Params{"image": opensandboxtest.DeafImage, "entrypoint": []string{"false"}})
	o.env.Params["domain"] = osbGateway(t, o, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		isLog := strings.HasSuffix(r.URL.Path, "/diagnostics/logs")
		if isLog {
			edge := strings.Repeat("=", 53)
			log := strings.Join([]string{"", edge, "Version: 1", edge, "no such licence"}, "\n2026-01-02T03:04:05Z ")
			_, _ = io.WriteString(w, pt.JSON(pt.Params{"content": log}))
		}
		return isLog
	})
	p := o.provider()
	_, err := p.Create(t.Context(), p.DefaultSpec())
	osbWantError(t, err, abi.StartFailed, "output was: no such licence")
}

func TestOpenSandboxNamesAKeptSandboxAndLimitsItsMemory(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	r := o.home.Exec(0, o.run(pt.Params{"resources": pt.Params{"memory_mb": 512}}, "--keep-environment")...)
	kept := o.Live()[0]
	pt.Contains(t, r.Stderr, kept.ID, "expires at "+kept.ExpiresAt.Local().Format(time.RFC3339))
	if got := fmt.Sprint(kept.Limits); got != "map[memory:512Mi]" {
		t.Errorf("the limits are %s", got)
	}
}

func TestOpenSandboxSendsNoKeyInClearIfTheProtocolIsHTTPS(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, nil)
	var heard atomic.Bool
	plain := osbGateway(t, o, func(http.ResponseWriter, *http.Request, http.Handler) bool {
		heard.Store(true)
		return false
	})
	o.env.Params["domain"], o.home.Env["OPEN_SANDBOX_PROTOCOL"] = strings.TrimPrefix(plain, "http://"), "https"
	p := o.provider()
	_, err := p.Create(t.Context(), p.DefaultSpec())
	if err == nil || heard.Load() || !strings.Contains(err.Error(), "https://") {
		t.Errorf("got %v; a request came in clear: %v", err, heard.Load())
	}
}

func TestOpenSandboxClosesTheResolversAddress(t *testing.T) {
	t.Parallel()
	o := startOSB(t, opensandboxtest.Options{}, pt.Params{"network_policy": "no-network"})
	box := pt.Box(t, o.provider())
	resolvers := strings.Fields(
		osbShell(t, box, `sed -n 's/^nameserver *//p' /etc/resolv.conf | grep -v -e '^127' -e : || :`))
	if len(resolvers) == 0 {
		t.Skip("this machine's resolver is on loopback")
	}
	rules := o.Live()[0].Policy.Egress
	if !slices.Contains(rules, opensandboxtest.Rule{Action: "deny", Target: resolvers[0]}) {
		t.Errorf("the rules are %v", rules)
	}
}
