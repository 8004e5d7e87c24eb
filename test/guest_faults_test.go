package test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wasm"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// meet returns a request, "meet", that says when it has been made and then waits.
func meet() (mux wire.Mux, arrived chan struct{}, release func()) {
	mux, arrived = wire.Mux{}, make(chan struct{}, 10_000)
	released := make(chan struct{})
	wire.Do(mux, "meet", func(ctx context.Context, _ abi.Empty) error {
		arrived <- struct{}{}
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return mux, arrived, sync.OnceFunc(func() { close(released) })
}

func TestAFaultyGuestFailsOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	bystander := startPlugin(t, h, probePackage, abi.Manifest{MaxCalls: 8}, nil)
	mux, arrived, release := meet()
	waiting := make(chan error)
	go func() {
		waiting <- bystander.Call(t.Context(), abi.CallRun,
			abi.Assignment{Prompt: probeScript(probeStep{Do: "meet"})}, nil, mux)
	}()
	<-arrived

	for _, c := range []struct{ do, limits, message string }{
		{"spin", "plugin_step_seconds: 3", "computed for more than 3s"},
		{"hoard", "plugin_memory_mib: 64", "ran out of memory, whose limit is 64 MiB"},
		{"panic", "", "panic in run: on purpose"},
		{"crash", "", "in another goroutine"},
		{"exit", "", "status 0 and no message"},
	} {
		t.Run(c.do, func(t *testing.T) {
			h.WriteConfig("limits: {" + c.limits + "}")
			p := startPlugin(t, h, probePackage, abi.Manifest{MaxCalls: 8}, nil)
			_, err := playProbe(t.Context(), p, probeStep{Do: c.do})
			wantCode(t, err, abi.PluginFault, c.message)
			if _, err := playProbe(t.Context(), p, probeStep{Do: "nap"}); err != nil {
				t.Errorf("the next call failed too: %v", err)
			}
		})
	}
	release()
	if err := <-waiting; err != nil {
		t.Errorf("another plugin's call failed: %v", err)
	}
}

func TestAPanicSparesTheInstancesOtherCalls(t *testing.T) {
	t.Parallel()
	p := startPlugin(t, pt.NewHome(t), probePackage, abi.Manifest{MaxCalls: 512}, nil)
	mux, arrived, release := meet()
	const calls = 300
	var parked sync.WaitGroup
	for i := range calls {
		parked.Go(func() {
			var answer abi.Answer
			script := probeScript(probeStep{Do: "meet"},
				probeStep{abi.RequestBlobPut, abi.BlobPut{Data: abi.Text(fmt.Sprint(i))}})
			err := p.Call(t.Context(), abi.CallRun, abi.Assignment{Prompt: script}, &answer, mux)
			if want := fmt.Sprintf(`[{},{"reply":{"text":"%d"}}]`, i); err != nil || answer.Answer.Text != want {
				t.Errorf("answer %s, %v; want %s", answer.Answer.Text, err, want)
			}
		})
	}
	for range calls {
		<-arrived
	}
	_, err := playProbe(t.Context(), p, probeStep{Do: "panic"})
	wantCode(t, err, abi.PluginFault)
	release()
	parked.Wait()
}

func TestACanceledCallMayCleanUpButNotLinger(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	run := func(grace string, steps ...probeStep) (answer abi.Answer, err error) {
		h.WriteConfig("limits: {plugin_grace_seconds: " + grace + "}")
		p := startPlugin(t, h, probePackage, abi.Manifest{MaxCalls: 8}, nil)
		mux, arrived, _ := meet()
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-arrived; cancel() }()
		err = p.Call(ctx, abi.CallRun,
			abi.Assignment{Prompt: probeScript(append([]probeStep{{Do: "meet"}}, steps...)...)}, &answer, mux)
		return answer, err
	}
	answer, err := run("60", probeStep{Do: "uncancel"},
		probeStep{abi.RequestBlobPut, abi.BlobPut{Data: abi.Text("tidy")}})
	pt.Must(t, err)
	pt.Contains(t, answer.Answer.Text, `"code":"canceled"`, `{"reply":{"text":"tidy"}}`)

	_, err = run("0.2", probeStep{Do: "hang"})
	wantCode(t, err, abi.PluginFault, "after it was canceled")
}

const rawPackage = "./test/testdata/raw"

func TestAGuestThatBreaksTheABI(t *testing.T) {
	t.Parallel()
	p := startPlugin(t, pt.NewHome(t), rawPackage, abi.Manifest{MaxCalls: 2}, nil)
	for method, message := range map[string]string{
		"garbage":        "not a message of the ABI",
		"status":         "status 7",
		"strange-action": `action of type "dance"`,
		"same-id":        "request id 1 twice",
		"wrong-type":     "makes no sense",
		"forged-blob":    "was not given to this call",
		"wild-address":   "outside its memory",
		"hash":           "needs max_calls to be 1",
	} {
		wantCode(t, p.Call(t.Context(), method, nil, new(abi.Data), nil), abi.PluginFault, message)
		pt.Must(t, p.Call(t.Context(), "behave", nil, nil, nil))
	}
}

func TestTheBlockingForm(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	h.WriteConfig("limits: {plugin_step_seconds: 2}")
	p := startPlugin(t, h, rawPackage, abi.Manifest{}, nil)

	var reply abi.Event
	pt.Must(t, p.Call(t.Context(), "hash", nil, &reply, nil))
	pt.Contains(t, string(reply.Body), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")

	// Time spent in the host is not the guest's.
	pt.Must(t, p.Call(t.Context(), "doze", nil, nil, nil))

	mux, arrived, _ := meet()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-arrived; cancel() }()
	var replies []abi.Event
	pt.Must(t, p.Call(ctx, "sleep-and-clean-up", nil, &replies, wire.Mux{abi.RequestSleep: mux["meet"]}))
	wantCode(t, replies[0].Error, abi.Canceled)
	pt.Contains(t, string(replies[1].Body), "tidy")
}

func TestForwarding(t *testing.T) {
	t.Parallel()
	p := startPlugin(t, pt.NewHome(t), rawPackage, abi.Manifest{}, nil)
	put := func(text string) abi.Forwarded {
		return abi.Forwarded{Method: abi.RequestBlobPut, Body: []byte(pt.JSON(abi.BlobPut{Data: abi.Text(text)}))}
	}
	denied := abi.Forwarded{Method: abi.RequestFileRead, Body: []byte(`{"path":"/etc/passwd"}`)}
	mux, arrived, _ := meet()
	forward := func(ctx context.Context, requests ...abi.Forwarded) (result abi.Data, err error) {
		err = p.Call(ctx, "forward", requests, &result, mux)
		return result, err
	}

	_, err := forward(t.Context(), put("first"), denied, abi.Forwarded{Method: "meet"})
	wantCode(t, err, abi.Denied)
	if len(arrived) > 0 {
		t.Error("a request was made after one had failed")
	}
	denied.MayFail = true
	if result, err := forward(t.Context(), put("first"), denied, put("last")); err != nil || result.Text != "last" {
		t.Errorf("the result is %q, %v; want the last reply", result.Text, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-arrived; cancel() }()
	_, err = forward(ctx, abi.Forwarded{Method: "meet", MayFail: true}, put("last"))
	wantCode(t, err, abi.Canceled)
}

func TestGoModulesCanBeCompacted(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "raw.wasm")
	pt.Must(t, plugin.Go(t.Context(), pt.Root(), "build", "-buildmode=c-shared", "-o", name, rawPackage))
	module, err := os.ReadFile(name)
	pt.Must(t, err)
	if bytes.Equal(wasm.Compact(module), module) {
		t.Error("Go's linker writes data segments that Compact leaves alone")
	}
}
