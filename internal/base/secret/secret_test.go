package secret

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEverySpellingIsMasked(t *testing.T) {
	const value = `pa"ss/word+&1`
	Register(value)
	Register("EMPTY")
	quoted, _ := json.Marshal(value)
	texts := []string{value, string(quoted), `"pa\"ss/word+&1"`, "?key=" + url.QueryEscape(value)}
	for _, before := range []string{"", "user1:", "user12:", "user123:"} {
		texts = append(texts, base64.StdEncoding.EncodeToString([]byte(before+value+"\n")))
	}
	for _, text := range texts {
		if got := Mask(text); !strings.Contains(got, Masked) {
			t.Errorf("%s became %s", text, got)
		}
	}
	Forget(value)
	if Mask(value+" EMPTY") != value+" EMPTY" {
		t.Error("a forgotten secret or a placeholder is masked")
	}
}

func TestAStreamIsCleanWhereverItIsSplit(t *testing.T) {
	const value = "aab-secret"
	rapid.Check(t, func(rt *rapid.T) {
		text := strings.Join(
			rapid.SliceOf(rapid.SampledFrom([]string{value, "a", "aab-", "secret", "\n"})).Draw(rt, "text"), "")
		var pieces []io.Reader
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(rt, "piece")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		got, err := io.ReadAll(Hide(io.MultiReader(pieces...), []string{value}))
		if want := strings.ReplaceAll(text, value, "**********"); err != nil || string(got) != want {
			rt.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestALineIsNotHeldBack(t *testing.T) {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { _, _ = io.WriteString(w, "line\n") }()
	buf := make([]byte, 100)
	if n, err := Hide(r, []string{"some-long-secret"}).Read(buf); string(buf[:n]) != "line\n" {
		t.Errorf("read %q, %v", buf[:n], err)
	}
}

func TestSecretsThatOverlap(t *testing.T) {
	// These two differ only in bits that their base64 leaves out.
	Register("overlap-10")
	Register("overlap-11")
	defer Forget("overlap-11")
	Forget("overlap-10")
	if got := Mask(base64.StdEncoding.EncodeToString([]byte("overlap-11"))); !strings.HasPrefix(got, Masked) {
		t.Errorf("forgetting another secret left %s", got)
	}
	got, err := io.ReadAll(Hide(strings.NewReader("short-one-more"), []string{"short-one", "short-one-more"}))
	if err != nil || string(got) != "**************" {
		t.Errorf("got %q, %v", got, err)
	}
}
