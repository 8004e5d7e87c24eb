// Package browsertest drives Chromium, for tests of pages.
package browsertest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-run/paddock/internal/base/disk"
)

// Browser is a tab of Chromium, driven by the DevTools protocol over a pipe.
type Browser struct {
	t        testing.TB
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

// Start skips the test if there is no Chromium.
func Start(t testing.TB) *Browser {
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
	b := &Browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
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
	b.Resize(1280, 860)
	return b
}

type object = map[string]any

type message struct {
	ID      int             `json:"id"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

func (b *Browser) receive() (m message, err error) {
	text, err := b.replies.ReadBytes(0)
	if err == nil {
		err = json.Unmarshal(text[:len(text)-1], &m)
	}
	if m.Method != "" {
		b.events = append(b.events, m.Method+" "+string(m.Params))
	}
	return m, err
}

func (b *Browser) send(method string, params object) (json.RawMessage, error) {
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

func (b *Browser) call(method string, params object, result any) {
	b.t.Helper()
	text, err := b.send(method, params)
	must(b.t, err)
	if result != nil {
		must(b.t, json.Unmarshal(text, result))
	}
}

// Resize sets the size of the window.
func (b *Browser) Resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride",
		object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Seen returns the events of some methods since the last page was opened.
func (b *Browser) Seen(methods ...string) []string {
	return slices.DeleteFunc(slices.Clone(b.events), func(event string) bool {
		method, _, _ := strings.Cut(event, " ")
		return !slices.Contains(methods, method)
	})
}

// Open loads a page of Paddock's afresh, by its address or its file, and waits until it shows.
func (b *Browser) Open(address string) {
	b.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = (&url.URL{Scheme: "file", Path: address}).String()
	}
	b.load("Page.navigate", object{"url": "about:blank"})
	b.load("Page.navigate", object{"url": address})
	b.Await(`document.querySelector("#status").hidden`)
}

// Reload is like the browser's button.
func (b *Browser) Reload() {
	b.t.Helper()
	b.load("Page.reload", nil)
	b.Await(`document.querySelector("#status").hidden`)
}

func (b *Browser) load(method string, params object) {
	b.t.Helper()
	b.events = nil
	b.call(method, params, nil)
	for len(b.Seen("Page.loadEventFired")) == 0 {
		_, err := b.receive()
		must(b.t, err)
	}
}

// Eval returns the value of an expression, as text.
func (b *Browser) Eval(format string, args ...any) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	expression := fmt.Sprintf(format, args...)
	b.call("Runtime.evaluate", object{"expression": expression, "awaitPromise": true, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s\n%s",
			expression, reply.ExceptionDetails, b.Seen("Runtime.exceptionThrown", "Log.entryAdded"))
	}
	return fmt.Sprint(reply.Result.Value)
}

// Await waits until an expression is true.
func (b *Browser) Await(condition string) {
	b.t.Helper()
	b.Eval(`(async () => {
		for (let i = 0; !(%s); i++) {
			if (i > 3000) throw new Error("it never came true: " + document.body.innerText.slice(0, 3000));
			await new Promise((done) => setTimeout(done, 20));
		}
	})()`, condition)
}

// Text returns all of an element's.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return b.Eval(`document.querySelector(%q).textContent`, selector)
}

// Click uses the mouse, a little inside an element's top left corner.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	var x, y float64
	_, err := fmt.Sscan(b.Eval(`{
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

// Set fills in a field or a menu.
func (b *Browser) Set(selector, value string) {
	b.t.Helper()
	b.Eval(`{
		const field = document.querySelector(%q);
		field.value = %q;
		for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind));
	}`, selector, value)
}

// Shows waits until an element has each of some texts.
func (b *Browser) Shows(selector string, parts ...string) {
	b.t.Helper()
	wanted, _ := json.Marshal(parts)
	b.Await(fmt.Sprintf(`%s.every((part) => document.querySelector(%q)?.textContent.includes(part))`, wanted, selector))
}

// Holds fails the test unless an expression is true now.
func (b *Browser) Holds(what, condition string) {
	b.t.Helper()
	if got := b.Eval("%s", condition); got != "true" {
		b.t.Errorf("%s: %s is %s", what, condition, got)
	}
}

// Press presses a key: Escape, PageDown, ArrowLeft or ArrowRight.
func (b *Browser) Press(key string) {
	b.t.Helper()
	code := map[string]int{"Escape": 27, "PageDown": 34, "ArrowLeft": 37, "ArrowRight": 39}[key]
	for _, kind := range []string{"rawKeyDown", "keyUp"} {
		event := object{"type": kind, "key": key, "code": key, "windowsVirtualKeyCode": code}
		b.call("Input.dispatchKeyEvent", event, nil)
	}
}

// WentWell fails the test if the page has thrown, logged or opened a box since it was loaded.
func (b *Browser) WentWell() {
	b.t.Helper()
	trouble := b.Seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
	if len(trouble) > 0 {
		b.t.Error(trouble)
	}
}

// Photograph saves a picture of the window, if PADDOCK_TEST_PICTURES names a directory for it.
func (b *Browser) Photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("PADDOCK_TEST_PICTURES"); dir != "" {
		var picture struct{ Data []byte }
		b.call("Page.captureScreenshot", nil, &picture)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture.Data, 0o644))
	}
}
