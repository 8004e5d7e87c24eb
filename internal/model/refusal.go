package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/base/secret"
)

// refusal is an error that a server sent, as a status or within a reply.
type refusal struct {
	status int // zero within a reply that gives none
	// kinds are the server's types and codes for it, in lower case.
	kinds   []string
	message string
	// written is the model's output, if the error is that the server could not parse it.
	written    string
	retryAfter time.Duration
	// body is what came with a status.
	body []byte
}

func (r *refusal) Error() string {
	if r.status == 0 {
		return r.message
	}
	return fmt.Sprintf("HTTP %d: %s", r.status, r.message)
}

// parseRefusal reads an error in any of the shapes that servers give it.
func parseRefusal(text []byte) *refusal {
	r := &refusal{}
	r.message = r.read(text, 0)
	if _, quoted, found := strings.Cut(r.message, "raw='"); found { // Ollama
		r.written = quoted[:max(0, strings.LastIndex(quoted, "', err="))]
	}
	r.message = brief(r.message)
	return r
}

// read takes the fields of an error and of those within it, and returns their words.
func (r *refusal) read(text []byte, depth int) string {
	const maxDepth = 8
	if text = bytes.TrimSpace(text); depth > maxDepth || !isSet(text) {
		return ""
	}
	if inner := stringOf(text); inner != "" {
		return r.read([]byte(inner), depth+1)
	}
	if list := valueOf[[]json.RawMessage](text); len(list) > 0 { // Gemini
		return r.read(list[0], depth+1)
	}
	fields := objectOf(text)
	for _, name := range []string{"type", "code", "status"} {
		if kind := stringOf(fields[name]); kind != "" {
			r.kinds = append(r.kinds, strings.ToLower(kind))
		}
	}
	if code := integerOf(fields["code"]); r.status == 0 && code >= 400 && code < 600 {
		r.status = int(code)
	}
	r.written = cmp.Or(r.written, stringOf(fields["failed_generation"])) // Groq

	inner := r.read(fields["error"], depth+1)
	words := cmp.Or(stringOf(fields["message"]), inner, stringOf(fields["detail"]), string(text))
	// OpenRouter says only that its provider failed, and passes on that one's error.
	if cause := r.read(objectOf(fields["metadata"])["raw"], depth+1); cause != "" {
		words += ": " + cause
	}
	return words
}

// brief makes a server's words fit for one line of an error. Some repeat the key.
func brief(text string) string {
	return fmt.Sprintf("%.600s", strings.Join(strings.Fields(strings.ToValidUTF8(secret.Mask(text), "\uFFFD")), " "))
}

func isSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

func refusalOf(res *http.Response, text []byte) *refusal {
	r := parseRefusal(text)
	r.status, r.body = res.StatusCode, text
	r.message = cmp.Or(r.message, http.StatusText(res.StatusCode))
	r.retryAfter = retryAfter(res.Header)
	if to := res.Header.Get("Location"); to != "" && r.status/100 == 3 {
		r.message = "a redirect, which is not followed, to " + brief(to)
	}
	return r
}

func retryAfter(h http.Header) time.Duration {
	for _, form := range []struct {
		header string
		unit   time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if n, err := strconv.ParseFloat(h.Get(form.header), 64); err == nil && n > 0 {
			return time.Duration(min(n, 1e9) * float64(form.unit))
		}
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
