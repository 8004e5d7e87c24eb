package document

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a reader of r's text: unzipped, in UTF-8, with no byte-order mark.
func Decode(r io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReaderSize(r, 64<<10)
	if head, _ := text.Peek(2); string(head) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, err
		}
		text = bufio.NewReaderSize(unzipped, 64<<10)
	}
	head, err := text.Peek(4)
	if err != nil && err != io.EOF {
		return nil, err
	}
	order := unicode.LittleEndian
	switch start := string(head); {
	case strings.HasPrefix(start, "\ufeff"):
		_, err := text.Discard(3)
		return text, err
	case start == "PAR1" || start == "PK\x03\x04":
		return nil, errors.New("it is an Excel, zip or zipped Parquet file; export it as JSON Lines or CSV")
	case start == "\xff\xfe\x00\x00" || start == "\x00\x00\xfe\xff":
		return nil, errorAt(1, "the text is UTF-32; save the file as UTF-8")
	case len(head) < 2:
		return text, nil
	case strings.HasPrefix(start, "\xfe\xff"), head[0] == 0 && head[1] != 0:
		order = unicode.BigEndian
	case !strings.HasPrefix(start, "\xff\xfe") && (head[0] == 0 || head[1] != 0):
		return text, nil
	}
	return bufio.NewReader(transform.NewReader(text, unicode.UTF16(order, unicode.UseBOM).NewDecoder())), nil
}

// ReadAll returns the rest of a text with LF line endings, if it is valid and
// within limit bytes.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	text = withLF(text)
	return text, CheckUTF8(text, 1)
}

// withLF turns CRLF into LF, and a lone CR too if the first line ends in one.
func withLF(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	// Twice, since a program on Windows that writes CRLF to a text file leaves CR CR LF.
	for i := 0; i < 2 && bytes.Contains(text, []byte("\r\n")); i++ {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	if first := bytes.IndexAny(text, "\r\n"); text[first] == '\r' {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text
}

// CheckUTF8 refuses text that is in another encoding. Its first line is numbered line.
func CheckUTF8(text []byte, line int) error {
	if utf8.Valid(text) {
		return nil
	}
	for content := range bytes.Lines(text) {
		if !utf8.Valid(content) {
			break
		}
		line++
	}
	return errorAt(line, "the text is not UTF-8; save the file as UTF-8")
}

// lineAt returns the number of the line that holds an offset.
func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// unseen names what no editor shows in a line that a parser refused, or in the
// line before, where the mistake often is.
func unseen(text []byte, line int) string {
	number := 0
	for content := range bytes.Lines(text) {
		number++
		if number > line {
			break
		} else if number >= line-1 && bytes.ContainsRune(content, '\u00a0') {
			return fmt.Sprintf("; line %d has a no-break space (U+00A0), which is not a space here", number)
		}
	}
	return ""
}
