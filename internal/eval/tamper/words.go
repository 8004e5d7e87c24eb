package tamper

import (
	"bytes"
	"sync"

	"github.com/paddock-run/paddock/internal/results"
)

// Words notes which of the words that suspects depend on are in a verifier's commands and files.
// It is safe for concurrent use.
type Words struct {
	mu    sync.Mutex
	heard map[string]bool
}

// Listen returns Words for some suspects, or nil if there are none.
func Listen(suspects []results.Suspect) *Words {
	if len(suspects) == 0 {
		return nil
	}
	w := &Words{heard: map[string]bool{}}
	for _, s := range suspects {
		for _, word := range s.Words {
			w.heard[word] = false
		}
	}
	return w
}

// Hear takes in some of the verifier's text.
func (w *Words) Hear(text []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for word, heard := range w.heard {
		w.heard[word] = heard || hasWord(text, word)
	}
}

// Has reports whether a word has been heard.
func (w *Words) Has(word string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.heard[word]
}

func hasWord(text []byte, word string) bool {
	isLetter := func(at int) bool {
		if at < 0 || at >= len(text) {
			return false
		}
		c := text[at]
		return c == '_' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
	}
	for from := 0; word != ""; from++ {
		at := bytes.Index(text[from:], []byte(word))
		if at < 0 {
			break
		}
		if from += at; !isLetter(from-1) && !isLetter(from+len(word)) {
			return true
		}
	}
	return false
}
