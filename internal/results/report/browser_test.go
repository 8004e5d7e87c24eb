package report

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// browser is a tab of Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	id       int
	// events are all that the tab has told of, each as its method and parameters.
	events []string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	names := []string{"chromium", "google-chrome"}
	found := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if found < 0 {
		t.Skip("chromium is not on PATH")
	}
	// Not t.TempDir, which fails if a helper process is still writing.
	profile, err := os.MkdirTemp("", "paddock-chromium-")
	must(t, err)
	t.Cleanup(func() { _ = disk.RemoveAll(profile) })
	cmd := exec.Command(names[found], "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-pipe",
		"--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	must(t, err)
	replies, theirReplies, err := os.Pipe()
	must(t, err)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	must(t, errors.Join(cmd.Start(), theirCommands.Close(), theirReplies.Close()))
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = errors.Join(cmd.Wait(), commands.Close(), replies.Close())
	})
	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	if _, err := b.send("Browser.getVersion", nil); err != nil {
		t.Skipf("chromium does not start here: %v", err)
	}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", nil, nil)
	}
	b.resize(1280, 860)
	return b
}

type message struct {
	ID      int             `json:"id"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

func (b *browser) receive() (m message, err error) {
	text, err := b.replies.ReadBytes(0)
	if err == nil {
		err = json.Unmarshal(text[:len(text)-1], &m)
	}
	if m.Method != "" {
		b.events = append(b.events, m.Method+" "+string(m.Params))
	}
	return m, err
}

func (b *browser) send(method string, params object) (json.RawMessage, error) {
	b.id++
	m := message{ID: b.id, Session: b.session, Method: method}
	if params != nil {
		m.Params, _ = json.Marshal(params)
	}
	text, _ := json.Marshal(m)
	_, err := b.commands.Write(append(text, 0))
	for m.ID = 0; err == nil && m.ID != b.id; {
		m, err = b.receive()
	}
	if m.Error != nil {
		err = fmt.Errorf("%s: %s", method, m.Error)
	}
	return m.Result, err
}

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	text, err := b.send(method, params)
	must(b.t, err)
	if result != nil {
		must(b.t, json.Unmarshal(text, result))
	}
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride",
		object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// seen returns the events of some methods since the last page was opened.
func (b *browser) seen(methods ...string) []string {
	return slices.DeleteFunc(slices.Clone(b.events), func(event string) bool {
		method, _, _ := strings.Cut(event, " ")
		return !slices.Contains(methods, method)
	})
}

// open loads a report and waits until it shows.
func (b *browser) open(file string) {
	b.t.Helper()
	b.events = nil
	b.call("Page.navigate", object{"url": (&url.URL{Scheme: "file", Path: file}).String()}, nil)
	for len(b.seen("Page.loadEventFired")) == 0 {
		_, err := b.receive()
		must(b.t, err)
	}
	b.await(`document.querySelector("#status").hidden`)
}

// eval returns the value of an expression, as text.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	expression := fmt.Sprintf(format, args...)
	b.call("Runtime.evaluate", object{"expression": expression, "awaitPromise": true, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s\n%s",
			expression, reply.ExceptionDetails, b.seen("Runtime.exceptionThrown", "Log.entryAdded"))
	}
	return fmt.Sprint(reply.Result.Value)
}

func (b *browser) await(condition string) {
	b.t.Helper()
	b.eval(`(async () => {
		for (let i = 0; !(%s); i++) {
			if (i > 6000) throw new Error("it never came true");
			await new Promise((done) => setTimeout(done, 20));
		}
	})()`, condition)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(`document.querySelector(%q).textContent`, selector)
}

// click uses the mouse, a little inside an element's top left corner.
func (b *browser) click(selector string) {
	b.t.Helper()
	var x, y float64
	_, err := fmt.Sscan(b.eval(`{
		const element = document.querySelector(%q);
		element.scrollIntoView({block: "center"});
		const box = element.getBoundingClientRect();
		(box.x + 4) + " " + (box.y + 4);
	}`, selector), &x, &y)
	must(b.t, err)
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}, nil)
	}
}

// set fills in a field or a menu.
func (b *browser) set(selector, value string) {
	b.t.Helper()
	b.eval(`{
		const field = document.querySelector(%q);
		field.value = %q;
		for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind));
	}`, selector, value)
}
