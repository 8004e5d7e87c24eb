package secret

import (
	"bytes"
	"io"
	"slices"
)

// Reader returns r with stars over every secret, so that its length is unchanged.
func Reader(r io.Reader) io.Reader { return blot(r, spellings()) }

// Hide is like [Reader] for the given secrets alone. It is for what a plugin reads,
// which may be graded, so it spares a value that is short enough to be there by chance.
func Hide(r io.Reader, values []string) io.Reader {
	var all []spelling
	for _, value := range values {
		if len(value) >= minLength {
			all = append(all, spell(value)...)
		}
	}
	return blot(r, longestFirst(all))
}

func blot(r io.Reader, secrets []spelling) io.Reader {
	if len(secrets) == 0 {
		return r
	}
	return &blotter{source: r, secrets: secrets}
}

// blotter holds back only what could be the start of a secret, so that a stream
// of lines is not delayed.
type blotter struct {
	source  io.Reader
	secrets []spelling
	pending []byte // read from source; the first ready bytes are clean
	ready   int
	err     error
}

func (b *blotter) Read(p []byte) (int, error) {
	for b.ready == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.source.Read(p)
		if len(b.pending) == 0 { // the usual case needs no copy
			clean := b.clean(p[:n])
			b.pending = slices.Clone(p[clean:n])
			if clean > 0 {
				return clean, nil
			}
			continue
		}
		b.pending = append(b.pending, p[:n]...)
		b.ready = b.clean(b.pending)
	}
	n := copy(p, b.pending[:b.ready])
	b.pending, b.ready = b.pending[n:], b.ready-n
	if n == 0 {
		return 0, b.err
	}
	return n, nil
}

// clean blots the secrets in text, and returns how much of it can be released.
func (b *blotter) clean(text []byte) int {
	release := len(text)
	for _, s := range b.secrets {
		secret := []byte(s.text)
		for rest := text; ; {
			at := bytes.Index(rest, secret)
			if at < 0 {
				break
			}
			copy(rest[at+s.start:], bytes.Repeat([]byte("*"), s.end-s.start))
			rest = rest[at+len(secret):]
		}
		for start := max(0, len(text)-len(secret)+1); start < release && b.err == nil; start++ {
			if bytes.HasPrefix(secret, text[start:]) {
				release = start
			}
		}
	}
	return release
}
