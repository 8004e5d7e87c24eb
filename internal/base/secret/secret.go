// Package secret keeps secret values out of what Paddock prints and stores.
//
// The set of secrets belongs to the process: once any part has read one, no
// other part may show it. Text is masked where it leaves the host: by the terminal
// and the library's log and errors, the store, a trial's files and trajectory, the
// server's replies, and what a plugin is told. Other code masks only what it is
// about to cut or to escape, after which a secret could not be recognised.
package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Masked stands in for a secret.
const Masked = "[secret]"

// minLength is that of a value which is unlikely to turn up by chance.
const minLength = 8

var (
	mu         sync.RWMutex
	registered = map[string]bool{}
	// known holds their spellings, longest first. It is replaced, not changed.
	known []spelling
)

// spelling is a text that gives a secret away. The secret is text[start:end], and
// the rest is what has to be around it.
type spelling struct {
	text       string
	start, end int
}

func (s spelling) masked() string { return s.text[:s.start] + Masked + s.text[s.end:] }

// unescapeHTML undoes the escapes that few JSON encoders but Go's make.
var unescapeHTML = strings.NewReplacer(`\u0026`, "&", `\u003c`, "<", `\u003e`, ">")

// spell returns a value as itself, and as JSON, a URL and base64 spell it.
func spell(value string) []spelling {
	if !isDistinctive(value) {
		return nil
	}
	quoted, _ := json.Marshal(value) // a string always has an encoding
	escaped := string(quoted[1 : len(quoted)-1])
	query := url.QueryEscape(value)
	texts := []string{value, escaped, unescapeHTML.Replace(escaped), query, strings.ReplaceAll(query, "+", "%20")}
	// Its base64 depends on how many bytes precede it, as in "user:KEY". The
	// characters that it shares with its neighbours are left out.
	for before := range 3 {
		encoded := base64.StdEncoding.EncodeToString([]byte("  "[:before] + value))
		texts = append(texts, encoded[(before*4+2)/3:(before+len(value))*4/3])
	}
	slices.Sort(texts)
	var all []spelling
	for _, text := range slices.Compact(texts) {
		all = append(all, spelling{text, 0, len(text)})
	}
	return all
}

func longestFirst(all []spelling) []spelling {
	slices.SortFunc(all, func(a, b spelling) int { return len(b.text) - len(a.text) })
	return all
}

// Register has value masked from now on, in all its spellings, and so too any
// credential that is a part of it.
func Register(value string) {
	if register(value) {
		RegisterWithin(value)
	}
}

// register reports whether the value is new.
func register(value string) bool { return add(value, func() []spelling { return spell(value) }) }

// registerBetween has value masked only where it is between two texts.
func registerBetween(before, value, after string) {
	text := before + value + after
	add("\x00"+text, func() []spelling { return []spelling{{text, len(before), len(before) + len(value)}} })
}

func add(key string, spellings func() []spelling) bool {
	mu.Lock()
	defer mu.Unlock()
	if registered[key] {
		return false
	}
	registered[key] = true
	known = longestFirst(slices.Concat(known, spellings()))
	return true
}

// Forget undoes Register for a token that is no longer good, so that a long run
// does not collect them.
func Forget(value string) {
	mu.Lock()
	defer mu.Unlock()
	if !registered[value] {
		return
	}
	delete(registered, value)
	known = slices.Clone(known)
	for _, s := range spell(value) {
		// Another secret may have the same spelling, and keeps its own copy.
		i := slices.Index(known, s)
		known = slices.Delete(known, i, i+1)
	}
}

func spellings() []spelling {
	mu.RLock()
	defer mu.RUnlock()
	return known
}

// Mask returns text without any secret.
func Mask(text string) string {
	for _, s := range spellings() {
		if strings.Contains(text, s.text) {
			text = strings.ReplaceAll(text, s.text, s.masked())
		}
	}
	return text
}

// MaskBytes is like [Mask]. It returns b itself if that holds no secret.
func MaskBytes(b []byte) []byte {
	for _, s := range spellings() {
		if bytes.Contains(b, []byte(s.text)) {
			b = bytes.ReplaceAll(b, []byte(s.text), []byte(s.masked()))
		}
	}
	return b
}

// Writer masks each write by itself. It suits whole lines and messages.
func Writer(w io.Writer) io.Writer { return writer{w} }

type writer struct{ io.Writer }

func (w writer) Write(p []byte) (int, error) {
	if _, err := w.Writer.Write(MaskBytes(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}
