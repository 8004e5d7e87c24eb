package session_test

import (
	"errors"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/session"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestFilesOnBusybox(t *testing.T) {
	t.Parallel()
	testFiles(newSite(t, paddocktest.NewHome(t),
		paddocktest.Environment{ID: "docker", Params: params{"image": paddocktest.BusyboxImage(t)}}))
}

func testFiles(s *site) {
	defer s.close("a")
	var w session.Workspace
	ctx := s.Context()
	_, err := s.open("a").Do(ctx, func(box *sandbox.Box) error { w.Box = box; return nil })
	must(s, err)
	p := func(text string) session.Path {
		parsed, err := session.ParsePath(text)
		must(s, err)
		return parsed
	}
	read := func(name string) error {
		content, err := w.Read(ctx, p(name), 100)
		if got := blob.Excerpt(content); err == nil && got != "mine" {
			s.Errorf("%q holds %q", name, got)
		}
		return err
	}
	write := func(name string) error { return w.Write(ctx, p(name), abi.Text("mine")) }
	list := func(name string) error { _, err := w.List(ctx, p(name)); return err }

	const odd = "-d $(x) 'é\n/* f\n"
	must(s, write(odd))
	must(s, w.MakeDir(ctx, p("d/e")))
	must(s, w.Rename(ctx, p(odd), p("d/f"), ""))
	s.sh("a",
		`o=$(mktemp -d); echo theirs >$o/f; ln -s $o out; ln -s $o/f leak; ln -s leak hop; ln -s $o/new dangling; ln -s .. up
ln -s "$PWD/d" in; ln -s ../in/f d/link; ln -s loop loop; mkfifo pipe; chmod 700 d/f; head -c 101 /dev/zero >big`, "",
		false)
	must(s, write("d/link"))
	must(s, read("in/link"))
	listing, err := w.List(ctx, p("in"))
	must(s, err)
	var got string
	for _, e := range listing.Entries {
		got += e.Name + ":" + e.Kind + " "
	}
	if got != "e:directory f:file link:link " || listing.Entries[1].Size != 4 ||
		listing.Entries[1].Modified.Year() < 2020 {
		s.Errorf("got %+v", listing)
	}
	if listing, err = w.List(ctx, p("")); err != nil || listing.Entries[0].Name != "-d $(x) 'é\n" {
		s.Errorf("got %+v, %v", listing, err)
	}

	for code, errs := range map[abi.Code][]error{
		abi.Denied: {
			read("out/f"), read("hop"), read("out"), list("up"), write("leak"), write("dangling"),
			write("out/sub/new"), w.MakeDir(ctx, p("out/sub")),
			w.Rename(ctx, p("d/f"), p("out/new"), ""), w.Rename(ctx, p("out/f"), p("new"), ""),
			w.Remove(ctx, p("out/f"), "", true),
		},
		abi.NotFound:    {read("none"), read("loop"), list("none"), w.Remove(ctx, p("none"), "", true)},
		abi.IsDirectory: {read("in"), write("d")},
		abi.Invalid: {
			read("pipe"), write("big/x"), w.Remove(ctx, p("d/.."), "", true), w.Rename(ctx, p("d"), p("d/e/d"), ""),
		},
		abi.TooLarge:   {read("big")},
		session.Exists: {w.Rename(ctx, p("big"), p("in"), ""), w.Remove(ctx, p("d"), "", false)},
	} {
		for i, err := range errs {
			if !errors.Is(err, code) {
				s.Errorf("case %d of %s: got %v", i, code, err)
			}
		}
	}
	s.sh("a", `[ -n "$(find d/f -perm 700)" ] && ls out/ && cat leak`, "f\ntheirs", false)
	must(s, w.Remove(ctx, p("out"), "", true))
	must(s, w.Remove(ctx, p("d"), "", true))
	s.sh("a", `[ ! -e d ] && [ ! -L out ] && cat leak`, "theirs", false)

	// An absolute path reaches the whole sandbox, but cannot take the workspace away.
	must(s, write(w.Box.Abs("abs/f")))
	must(s, w.Rename(ctx, p(w.Box.Abs("abs/f")), p("abs/g"), "file"))
	must(s, list(w.Box.Abs("up")))
	must(s, list("/"))
	s.wantError(w.Remove(ctx, p(w.Box.Workspace), "", true), abi.Invalid, "the workspace itself")

	// A change that has a condition leaves alone what does not meet it.
	s.wantError(w.Create(ctx, p("abs/g"), abi.Text("other")), session.Unmet, "taken")
	s.wantError(w.Create(ctx, p("dangling"), abi.Text("other")), session.Unmet, "taken")
	s.wantError(w.Remove(ctx, p("abs"), "file", true), session.Unmet, "another kind")
	s.wantError(w.Rename(ctx, p("abs"), p("new"), "file"), session.Unmet, "another kind")
	must(s, read(w.Box.Abs("abs/g")))

	must(s, w.Create(ctx, p("caf\xe9/\xff"), abi.Text("first")))
	must(s, write("caf\xe9/\xff"))
	must(s, read("caf\xe9/\xff"))
	listing, err = w.List(ctx, p("caf\xe9"))
	if err != nil || len(listing.Entries) != 1 || listing.Entries[0].EscapedName != "%FF" {
		s.Errorf("got %+v, %v", listing, err)
	}
}
