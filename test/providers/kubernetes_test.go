package providers

import (
	"context"
	"crypto/rand"
	"encoding/json"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// registry is the one that .ci/cluster starts.
const registry = "localhost:5000"

// namespace is one of a test's own, on the cluster that PADDOCK_TEST_KUBECONFIG names.
type namespace struct {
	*pt.Home
	t    *testing.T
	name string
	env  pt.Environment
}

func newNamespace(t *testing.T) *namespace {
	n := &namespace{Home: pt.NewHome(t), t: t, name: "test-" + strings.ToLower(rand.Text()[:8])}
	n.env = n.Use("kubernetes")
	n.env.Params["namespace"] = n.name
	n.kubectl("", "create", "namespace", n.name)
	t.Cleanup(func() { n.kubectl("", "delete", "namespace", n.name, "--wait=false") })
	n.kubectl("", "wait", "--for=create", "serviceaccount/default")
	return n
}

func (n *namespace) try(stdin string, args ...string) (string, error) {
	cmd := exec.Command("kubectl", append([]string{"--namespace", n.name}, args...)...)
	cmd.Env, cmd.Stdin = n.Environ(), strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (n *namespace) kubectl(stdin string, args ...string) string {
	n.t.Helper()
	output, err := n.try(stdin, args...)
	if err != nil {
		n.t.Fatalf("kubectl %q: %v\n%s", args, err, output)
	}
	return output
}

func (n *namespace) pods(flags ...string) []string {
	return strings.Fields(n.kubectl("", append([]string{"get", "pods", "--output=name"}, flags...)...))
}

func (n *namespace) create(spec abi.SandboxSpec) (*sandbox.Box, error) {
	if spec.Image == "" {
		spec.Image = pt.Image(n.t)
	}
	return n.Provider(n.env.Choice()).Create(n.t.Context(), spec)
}

func podOf(box *sandbox.Box) string {
	return strings.FieldsFunc(box.Handle, func(r rune) bool { return r == '/' || r == '@' })[1]
}

var noNetwork = abi.Network{Mode: abi.NetworkNone}

func TestPodHasWhatTheParametersSay(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.kubectl("", "label", "namespace", n.name, "pod-security.kubernetes.io/enforce=restricted")
	_, err := n.create(abi.SandboxSpec{})
	wantError(t, err, abi.BadSettings, "violates PodSecurity", "the parameter uid")

	for name, value := range (pt.Params{
		"uid": 1234, "cpus": 0.5, "memory_mb": 64, "request_memory_mb": 512, "pull_secrets": []string{"mine"},
		"node_selector": pt.Params{"kubernetes.io/hostname": "localhost"}, "env_variables": pt.Params{"OWN": "value-1"},
		"tolerations": []pt.Params{{"key": "spot", "operator": "Exists"}},
		"pod_template": pt.Params{
			"metadata": pt.Params{"labels": pt.Params{"team": "a", abi.LabelCreate: "mine"}},
			"spec": pt.Params{"containers": []pt.Params{
				{"name": "sandbox", "env": []pt.Params{{"name": "LAID", "value": "over"}}},
			}},
		},
	}) {
		n.env.Params[name] = value
	}
	box, err := n.create(abi.SandboxSpec{Env: map[string]string{"TASK": "$(LAID) $$"}, Dirs: []string{"/logs/agent"}})
	pt.Must(t, err)
	box.Env = nil
	expect(t, box, `: >file && : >/logs/agent/file && echo $(id -u) $OWN $LAID "$TASK"; ls /run/secrets`,
		"1234 value-1 over $(LAID) $$")
	var pod any
	pt.Must(t, json.Unmarshal([]byte(n.kubectl("", "get", "pod", podOf(box), "--output=json")), &pod))
	pt.Contains(t, pt.JSON(pod), `"activeDeadlineSeconds":43200`, `"team":"a"`, `"key":"spot"`, `[{"name":"mine"}]`,
		`{"limits":{"cpu":"500m","memory":"64Mi"},"requests":{"cpu":"10m","memory":"64Mi"}}`)
	if pods := n.pods(); len(pods) != 1 || strings.Contains(pt.JSON(pod), "value-1") || !box.IsRunning(t.Context()) {
		t.Errorf("got the pods %v, and %s", pods, pt.JSON(pod))
	}

	n.env.Params["pod_template"] = pt.Params{"spec": pt.Params{"hostNetwrok": true}}
	_, err = n.create(abi.SandboxSpec{})
	wantError(t, err, abi.BadSettings, "hostNetwrok")
}

func TestFailuresToStartAreToldApart(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	_, err := n.create(abi.SandboxSpec{Image: registry + "/absent:1"})
	wantError(t, err, abi.StartFailed, "cannot be pulled", "not found")
	n.env.Params["start_timeout_seconds"] = 1
	_, err = n.create(abi.SandboxSpec{Resources: abi.Resources{GPUs: 1}})
	wantError(t, err, abi.StartFailed, "cannot be scheduled", "Insufficient nvidia.com/gpu")
	n.kubectl("", "create", "quota", "none", "--hard=pods=0")
	await(t, "the quota", func() bool { return strings.Contains(n.kubectl("", "get", "quota"), "0/0") })
	_, err = n.create(abi.SandboxSpec{})
	wantError(t, err, abi.StartFailed, "exceeded quota")
	if pods := n.pods(); len(pods) > 0 {
		t.Errorf("left: %v", pods)
	}
}

func TestFullQuotaWaits(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.kubectl("", "create", "quota", "two", "--hard=pods=2")
	r := n.Exec(0, append([]string{"run", "tasks", "oracle", "-B", "dataset=" + numbered(n.Home, 4, "1"), "--retries=0",
		"--concurrency=4", "--json"}, n.env.Flags()...)...)
	pt.Contains(t, r.Stdout+r.Stderr, `"scored": 4`, `"passed": 2`, "waiting for room in the namespace's quota")
}

func TestEndsOfPodsAreBlamedRightly(t *testing.T) {
	t.Parallel()
	const hog = `python3 -c 'b"x" * (1 << 30)'`
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		n := newNamespace(t)
		n.env.Params["memory_mb"] = 64
		task := pt.Params{"id": "a", "prompt": "-", "solution": hog + " && : >done; true", "verify": "test -e done"}
		trial := n.Run(oracle(n.env, n.Write("tasks.jsonl", pt.JSON(task)))).Trial("a")
		if trial.Score == nil || *trial.Score != 0 || !slices.Contains(trial.Flags, "out_of_memory") {
			t.Errorf("got %s", pt.JSON(trial))
		}
	})
	t.Run("storage", func(t *testing.T) {
		t.Parallel()
		n := newNamespace(t)
		box, err := n.create(abi.SandboxSpec{Resources: abi.Resources{StorageMB: 8}})
		pt.Must(t, err)
		_, err = box.Exec(t.Context(), abi.Command{Shell: "head -c 20000000 /dev/zero >big; sleep 300"})
		wantError(t, err, abi.Gone)
		await(t, "the kubelet's account", func() bool { return box.Inspect(t.Context()).KilledInside })
		pt.Contains(t, box.Inspect(t.Context()).Detail, "Evicted", "ephemeral")
	})
	t.Run("eviction", func(t *testing.T) {
		t.Parallel()
		n := newNamespace(t)
		n.env.Params["pod_template"] = pt.Params{"metadata": pt.Params{"finalizers": []string{"test.example/hold"}}}
		box, err := n.create(abi.SandboxSpec{Resources: abi.Resources{MemoryMB: 64}})
		pt.Must(t, err)
		defer n.kubectl("", "patch", "pod", podOf(box), "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
		n.kubectl(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"`+podOf(box)+`"}}`,
			"create", "--filename=-", "--raw=/api/v1/namespaces/"+n.name+"/pods/"+podOf(box)+"/eviction")
		_, err = box.Exec(t.Context(), abi.Command{Shell: "sleep 300"})
		wantError(t, err, abi.Gone, "ended by the cluster", "EvictionByEvictionAPI")
		if c := box.Inspect(t.Context()); c.OutOfMemory || c.KilledInside {
			t.Errorf("an eviction is put on the agent: %+v", c)
		}
	})
}

func TestNetworkIsClosedBeforeTheFirstCommand(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	// Many namespaces have this, and the witness must be reached all the same.
	n.kubectl(`{"apiVersion":"networking.k8s.io/v1","kind":"NetworkPolicy","metadata":{"name":"no-ingress"},
		"spec":{"podSelector":{"matchExpressions":[{"key":"paddock.network","operator":"Exists"}]}}}`,
		"apply", "-f", "-")
	p := n.Provider(n.env.Choice())
	open := pt.Box(t, p)
	expect(t, open, `python3 -m http.server 80 >/dev/null 2>&1 &
		until curl -so /dev/null 127.0.0.1; do sleep 0.1; done`, "")
	address := n.kubectl("", "get", "pod", podOf(open), "--output=jsonpath={.status.podIP}")
	fetch := "curl -so /dev/null --max-time 3 " + address + " && echo open || echo closed"
	expect(t, pt.Box(t, p), fetch, "open")
	for range 3 {
		box, err := p.Create(t.Context(), abi.SandboxSpec{Image: pt.Image(t), Network: noNetwork})
		pt.Must(t, err)
		expect(t, box, fetch, "closed")
	}
	p.Close()
	if left := n.pods("--selector=paddock.network=witness"); len(left) > 0 {
		t.Errorf("left: %v", left)
	}

	n.kubectl(`{"apiVersion":"networking.k8s.io/v1","kind":"NetworkPolicy","metadata":{"name":"dns"},
		"spec":{"podSelector":{},"egress":[{"ports":[{"port":53,"protocol":"UDP"}]}]}}`, "apply", "-f", "-")
	_, err := n.create(abi.SandboxSpec{Network: noNetwork})
	wantError(t, err, abi.BadSettings, "the NetworkPolicy dns would give a way out")
}

// PADDOCK_TEST_LOOSE says that the cluster enforces no policy.
func TestLooseClusterIsRefused(t *testing.T) {
	if os.Getenv("PADDOCK_TEST_LOOSE") == "" {
		t.Skip("PADDOCK_TEST_LOOSE is not set")
	}
	n := newNamespace(t)
	n.env.Params["network_policy"] = "no-network"
	r := n.Exec(2, append([]string{"run", "tasks", "oracle", "-B", "dataset=" + numbered(n.Home, 2, "0")},
		n.env.Flags()...)...)
	pt.Contains(t, r.Stderr, "does not enforce network policies")
	if pods := n.pods(); len(pods) > 0 {
		t.Errorf("left: %v", pods)
	}
}

func TestDeletedPodsLeaveTheScoreUnchanged(t *testing.T) {
	pt.Slow(t)
	n := newNamespace(t)
	ctx, stop := context.WithCancel(t.Context())
	var deleter sync.WaitGroup
	deleter.Go(func() {
		for round := 0; round < 20 && wait.Sleep(ctx, 2*time.Second); round++ {
			if names, _ := n.try("", "get", "pods", "--output=name"); names != "" {
				pods := strings.Fields(names)
				_, _ = n.try("", "delete", "--wait=false", pods[mathrand.N(len(pods))]) // it may have gone
			}
		}
	})
	args := []string{"run", "tasks", "oracle", "-B", "dataset=" + numbered(n.Home, 100, "1"), "--retries=20",
		"--concurrency=10", "--out=out", "--json"}
	r := n.Exec(0, append(args, n.env.Flags()...)...)
	stop()
	deleter.Wait()
	var summary struct{ Scored, Passed, Retries int }
	pt.Must(t, json.Unmarshal([]byte(r.Stdout), &summary))
	t.Logf("%+v", summary)
	if summary.Scored != 100 || summary.Passed != 66 || summary.Retries == 0 || len(n.pods()) > 0 {
		t.Errorf("want 66 of 100 after some retries, and no pod; got %+v and %v", summary, n.pods())
	}
}

func TestNoPodOutlivesAKillAndGC(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.env.Params["network_policy"] = "no-network"
	cmd := n.Command(append([]string{"run", "tasks", "oracle", "-B", "dataset=" + numbered(n.Home, 3, "300"),
		"--concurrency=3"}, n.env.Flags()...)...)
	pt.Must(t, cmd.Start())
	await(t, "three pods", func() bool { return len(n.pods("--selector=paddock.network=closed")) == 3 })
	pt.Must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	before := n.pods()
	n.Exec(0, "gc")
	if after := n.pods(); len(before) != 4 || len(after) > 0 {
		t.Errorf("of three sandboxes and a witness, %v, gc left %v", before, after)
	}
}

func TestDockerfileIsPushedOnceForEachContent(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.env.Params["registry"] = registry + "/" + n.name
	n.env.Params["builder"] = n.Write("builder", "#!/bin/sh\necho \"$1\" >>\"$0.log\"; exec docker \"$@\"\n")
	pt.Must(t, os.Chmod(n.env.Params["builder"].(string), 0o755))
	files := fstest.MapFS{"Dockerfile": {Mode: 0o644, Data: []byte("FROM " + pt.BusyboxImage(t) + `
		WORKDIR /built
		USER 1234
		ENTRYPOINT ["/bin/sh", "-c", "echo entered >/tmp/entry; exec \"$@\"", "sh"]`)}}
	for range 2 { // as two processes would
		image, _, err := n.Provider(n.env.Choice()).Build(t.Context(), files, ".", "", abi.Recipe{})
		pt.Must(t, err)
		box, err := n.create(abi.SandboxSpec{Image: image, ImageWorkdir: true, Dirs: []string{"/tests"}})
		pt.Must(t, err)
		expect(t, box, `: >/tests/file && echo $PWD $(id -u) $(cat /tmp/entry)`, "/built 1234 entered")
	}
	log, err := os.ReadFile(n.Dir + "/builder.log")
	pt.Must(t, err)
	if got := strings.Join(strings.Fields(string(log)), " "); got != "manifest image build push manifest" {
		t.Errorf("Docker was asked to: %s", got)
	}
}

func TestHarborCasesOnKubernetes(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.env.Params["registry"] = registry + "/cases"
	scoresAsOnDocker(t, n.Home, n.env, "compose-main-only", "compose-sidecar", "mcp-declared")
}

// PADDOCK_TEST_RUNNER_IMAGE is an image of the Dockerfile that the cluster has.
func TestJobMakesPodsWithItsOwnRole(t *testing.T) {
	t.Parallel()
	image := os.Getenv("PADDOCK_TEST_RUNNER_IMAGE")
	if image == "" {
		t.Skip("PADDOCK_TEST_RUNNER_IMAGE is not set")
	}
	job, boxes := newNamespace(t), newNamespace(t)
	job.kubectl(`{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"paddock"},
		"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`, "apply", "-f", "-")
	// A host's directory, unlike most volumes, is not given to the pod's group.
	job.kubectl("", "run", "open", "--image=local/busybox:1", "--restart=Never", `--overrides={"spec":{
		"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":"paddock"}}],
		"containers":[{"name":"open","image":"local/busybox:1","command":["chmod","777","/data"],
		"volumeMounts":[{"name":"data","mountPath":"/data"}]}]}}`)
	job.kubectl("", "wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/open")
	job.kubectl("", "label", "namespace", job.name, "pod-security.kubernetes.io/enforce=restricted")
	boxes.env.Params["id"], boxes.env.Params["network_policy"] = "kubernetes", "no-network"
	job.Write("a.json", pt.JSON(pt.Params{"requests": []pt.Params{
		{"benchmark": "tasks", "harness": "oracle", "environment": boxes.env.Params},
	}}))
	manifest := job.Exec(0, "launch", "a.json", "--kubernetes", "--shards=2", "--image", image, "--max-error-rate=0",
		"--namespace", job.name).Stdout
	apply := func(verb string) {
		cmd := exec.Command("kubectl", verb, "--filename=-")
		cmd.Env, cmd.Stdin = job.Environ(), strings.NewReader(manifest)
		pt.Must(t, cmd.Run())
	}
	apply("apply")
	job.kubectl("", "wait", "--for=condition=Failed", "--timeout=3m", "job/paddock-a")
	pt.Contains(t, job.kubectl("", "get", "pods", "--output=yaml"), "the Secret paddock is missing or empty\n")

	apply("delete")
	job.kubectl("", "create", "secret", "generic", "paddock", "--from-literal=A=b")
	apply("apply")
	output, err := job.try("", "wait", "--for=condition=Complete", "--timeout=3m", "job/paddock-a")
	logs := job.kubectl("", "logs", "--selector=app.kubernetes.io/name=paddock", "--tail=40")
	if t.Log(logs); err != nil || len(boxes.pods()) > 0 {
		t.Errorf("%s left %v", output, boxes.pods())
	}
}

func TestClusterGuideCanBeFollowed(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.Env["IMAGE"] = pt.Image(t)
	t.Cleanup(func() { n.kubectl("", "delete", "namespace", "evals", "--wait=false") })
	pt.Contains(t, n.Follow("guides/cluster.md"), "3 passed")
}
