package process

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest/shell"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// FuzzMarker holds that how a stream is split makes no difference.
func FuzzMarker(f *testing.F) {
	f.Add([]byte("out MAMARK7\nlater"), uint8(0))
	f.Add([]byte("no mark, but MAR"), uint8(2))
	f.Add([]byte("MARK with no end"), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		var got bytes.Buffer
		found := 0
		m := &marker{to: &got, mark: []byte("MARK"), found: func() { found++ }}
		for rest := bytes.NewBuffer(stream); rest.Len() > 0; {
			if _, err := m.Write(rest.Next(int(piece) + 1)); err != nil {
				t.Fatal(err)
			}
		}
		want, after, _ := bytes.Cut(stream, []byte("MARK"))
		trailer, _, ended := bytes.Cut(after, []byte("\n"))
		if err := m.flush(); err != nil || !bytes.Equal(got.Bytes(), want) || found > 1 ||
			len(trailer) <= 256 && (ended != (found == 1) || ended && !bytes.Equal(m.trailer, trailer)) {
			t.Fatalf("passed on %q, with the trailer %q found %d times", got.Bytes(), m.trailer, found)
		}
	})
}

// TestQuotingSurvivesARealShell sends words through every layer of quoting that a command meets.
func TestQuotingSurvivesARealShell(t *testing.T) {
	word := rapid.OneOf(rapid.StringMatching(`[^\x00]{0,12}`),
		rapid.StringMatching("['\"\\\\$`\n *?~#!;&|<>(){}a-]{0,12}"))
	var r Runner
	rapid.Check(t, func(rt *rapid.T) {
		words, value := rapid.SliceOfN(word, 1, 4).Draw(rt, "words"), word.Draw(rt, "value")
		cmd := abi.Command{Shell: `printf '%s\0' "$V" ` + abi.Quote(words...), Env: map[string]string{"V": value}}
		res, err := r.Run(t.Context(), &abi.Process{Argv: shell.Reader(), Stdin: shell.Line(shell.Become(&cmd))},
			[]string{"PATH=" + os.Getenv("PATH")})
		if got, _ := blob.String(res.Stdout); err != nil || got != value+"\x00"+strings.Join(words, "\x00")+"\x00" {
			rt.Fatalf("got %q, %v, %s", got, err, blob.Excerpt(res.Stderr))
		}
	})
}

func TestAnInheritedDescriptorGoesNoFurther(t *testing.T) {
	if os.Getenv("INHERITED") == "" {
		self := exec.Command(os.Args[0], "-test.run", t.Name())
		self.Env, self.ExtraFiles = append(os.Environ(), "INHERITED=3"), []*os.File{os.Stdout}
		if output, err := self.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	res, err := new(Runner).Run(t.Context(), &abi.Process{Argv: []string{"/bin/sh", "-c", ": >&3"}}, nil)
	if err != nil || res.ExitCode == 0 {
		t.Errorf("the program could use descriptor 3 (%v)", err)
	}
}
