package model

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	// A stream spends some 300 bytes on each token.
	maxStream = 256 << 20
	maxReply  = 16 << 20
)

var (
	errCutShort = errors.New("the reply was cut short")
	errVoid     = errors.New("the reply has no text, reasoning, call or output token")
	errTooLarge = fmt.Errorf("the reply has more than %d MiB or %d parts, or its stream more than %d MiB",
		maxReply>>20, maxParts, maxStream>>20)
)

// decode reads a reply. With an error, the draft is what came before it.
func decode(from decoder, r io.Reader, isStream bool) (draft, error) {
	var err error
	if isStream {
		err = readEvents(r, from.event)
	} else {
		err = readWhole(r, from)
	}
	d, complete := from.result()
	d.usage = Sane(d.usage)
	if err == nil && !complete {
		err = errCutShort
	}
	return d, err
}

func readWhole(r io.Reader, into decoder) error {
	text, err := io.ReadAll(io.LimitReader(r, maxReply+1))
	start := bytes.TrimSpace(text)
	switch {
	case err != nil:
		return err
	case len(text) > maxReply:
		return errTooLarge
	case len(start) == 0:
		return errCutShort
		// A stream under another name.
	case bytes.HasPrefix(start, []byte("data:")), bytes.HasPrefix(start, []byte("event:")):
		return readEvents(bytes.NewReader(start), into.event)
	case bytes.HasPrefix(start, []byte("<")):
		return &refusal{status: http.StatusOK, message: "a web page, where a model's reply was expected"}
	}
	return into.whole(start)
}

// readEvents passes on the data of each server-sent event, up to the last. An event
// that is named an error is one, whatever its data looks like.
func readEvents(r io.Reader, take func(data []byte) (last bool, err error)) error {
	limited := &io.LimitedReader{R: r, N: maxStream}
	lines := bufio.NewScanner(limited)
	lines.Buffer(make([]byte, 1<<10), maxReply)
	var data []byte
	isError := false
	for more := true; more; {
		more = lines.Scan()
		line := lines.Bytes()
		switch value, isData := bytes.CutPrefix(line, []byte("data:")); {
		case limited.N == 0, len(data) > maxReply, lines.Err() == bufio.ErrTooLong:
			return errTooLarge
		case !more && lines.Err() != nil:
			return lines.Err()
		case isData:
			data = append(append(data, value...), '\n')
		case bytes.HasPrefix(line, []byte("error:")): // older llama.cpp
			return parseRefusal(line[len("error:"):])
		case bytes.HasPrefix(line, []byte("event:")):
			isError = string(bytes.TrimSpace(line[len("event:"):])) == "error"
		case len(line) == 0 && isError:
			return parseRefusal(data)
		case len(line) == 0 && len(bytes.TrimSpace(data)) > 0:
			if last, err := take(bytes.TrimSpace(data)); last || err != nil {
				return err
			}
			data = data[:0]
		}
	}
	return nil
}

// tally bounds what a decoder keeps of one reply.
type tally struct{ bytes int }

// maxParts bounds the tool calls and other blocks of one reply.
const maxParts = 1024

func (t *tally) produced() int { return t.bytes }

func (t *tally) write(to *strings.Builder, text string) {
	t.bytes += len(text)
	to.WriteString(text)
}

func (t *tally) check(parts int) error {
	if t.bytes > maxReply || parts > maxParts {
		return errTooLarge
	}
	return nil
}
