package records

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Limits on a file of JSON Lines, which is never held in memory.
const (
	maxLine    = 64 << 20
	maxText    = 8 << 30
	maxRecords = 5_000_000
)

// file is the records of one file as it was when first read.
type file struct {
	// Either nodes holds them, or lines says where each is in text.
	nodes []*document.Node
	lines []span
	text  io.ReaderAt
	// separator parts its cells, if it is a table.
	separator string
	// matches holds, for each field that has been matched on, the records with each text.
	matches map[string]map[string][]int
}

type span struct {
	offset     int64
	size, line int32
}

func (f *file) len() int { return len(f.nodes) + len(f.lines) }

func (f *file) record(index int) (*document.Node, error) {
	if f.lines == nil {
		return f.nodes[index], nil
	}
	s := f.lines[index]
	text := make([]byte, s.size)
	if _, err := f.text.ReadAt(text, s.offset); err != nil {
		return nil, err
	}
	values, err := document.ParseJSON(text, int(s.line))
	if err != nil {
		return nil, err
	}
	if len(values) != 1 {
		return nil, &document.Error{Line: int(s.line), Message: "expected one record on the line"}
	}
	return values[0], checkRecord(values[0])
}

func checkRecord(n *document.Node) error {
	if n.Kind != document.Map {
		return &document.Error{Line: n.Line, Message: "expected a record: a map of names to values"}
	}
	return nil
}

// load reads a file. Columns are those that a table is expected to have.
func load(name string, r io.Reader, columns []string, whole bool) (*file, error) {
	raw := bufio.NewReader(r)
	if magic, _ := raw.Peek(4); string(magic) == "PAR1" { // a failure shows again below
		return loadParquet(raw)
	}
	decoded, err := document.Decode(raw)
	if err != nil {
		return nil, err
	}
	head, _ := decoded.Peek(4096) // a failure shows again below
	firstLine, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	extension := document.Extension(name)
	switch extension {
	case ".jsonl", ".ndjson":
		// Some such files are really one list, or records over several lines each.
		if !bytes.HasPrefix(firstLine, []byte("[")) && string(bytes.TrimSpace(firstLine)) != "{" {
			return loadLines(decoded)
		}
	case ".json", ".yaml", ".yml", ".toml", ".csv", ".tsv":
	default:
		if !bytes.HasPrefix(firstLine, []byte("{")) && !bytes.HasPrefix(firstLine, []byte("[")) {
			return nil, errors.New("cannot tell its format; end its name in .jsonl, .json, .csv, .tsv, .yaml or .toml")
		}
		extension = ".json"
	}

	text, err := document.ReadAll(decoded, document.MaxData)
	if err != nil {
		return nil, err
	}
	f := &file{}
	if extension == ".csv" || extension == ".tsv" {
		f.separator = document.Separator(text, columns)
		f.nodes, err = document.ParseCSV(text, columns)
		return f, err
	}
	if f.nodes, err = document.Parse(text, extension); err != nil {
		return nil, err
	}
	if len(f.nodes) == 1 && !whole {
		if f.nodes, err = unwrap(f.nodes[0], columns); err != nil {
			return nil, err
		}
	}
	for _, n := range f.nodes {
		if err := checkRecord(n); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// unwrap finds the records in a document: a list, a list under a heading, a map by id, or itself.
func unwrap(root *document.Node, columns []string) ([]*document.Node, error) {
	if root.Kind == document.List {
		return root.Items, nil
	}
	if isByID(root) {
		return root.Items, nil
	}
	for i, key := range root.Keys {
		heading := len(root.Keys) == 1 || slices.Contains([]string{"tasks", "records", "rows", "data"}, key)
		list := root.Items[i]
		if heading && list.Kind == document.List && (len(list.Items) == 0 || list.Items[0].Kind == document.Map) {
			return list.Items, checkBeside(root, list.Items, columns)
		}
	}
	return []*document.Node{root}, nil
}

// isByID reports whether a map's values are records that each repeat their key, as SWE-bench's predictions may.
func isByID(root *document.Node) bool {
	for i, key := range root.Keys {
		isKey := func(n *document.Node) bool { return n.Kind == document.String && n.Text == key }
		if record := root.Items[i]; record.Kind != document.Map || !slices.ContainsFunc(record.Items, isKey) {
			return false
		}
	}
	return len(root.Keys) > 0
}

// checkBeside refuses what looks like a default for the records that lack it.
func checkBeside(root *document.Node, records []*document.Node, columns []string) error {
	for i, key := range root.Keys {
		lacks := func(record *document.Node) bool { return record.Get(key) == nil }
		if (slices.Contains(columns, key) || slices.Contains(columns, key+".*")) &&
			slices.ContainsFunc(records, lacks) {
			return &document.Error{
				Line:    root.Items[i].Line,
				Message: key + " is beside the list of records, where it has no effect; put it in each record",
			}
		}
	}
	return nil
}

// splitLines is like bufio.ScanLines, but looks at each byte of a long line once.
// A CR ends a line too, unless an LF follows it.
func splitLines() bufio.SplitFunc {
	seen := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		for _, ending := range []byte("\n\r") {
			if i := bytes.IndexByte(data[seen:end], ending); i >= 0 {
				end = seen + i
			}
		}
		seen = 0
		if bytes.HasPrefix(data[end:], []byte("\r\n")) {
			return end + 2, data[:end], nil
		}
		if rest := string(data[end:min(end+2, len(data))]); !atEOF && (rest == "" || rest == "\r") || len(data) == 0 {
			seen = end
			return 0, nil, nil
		}
		return min(end+1, len(data)), data[:end], nil
	}
}

func loadLines(r io.Reader) (*file, error) {
	var spool blob.Writer
	out := bufio.NewWriterSize(&spool, 64<<10)
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines())
	f := &file{}
	var offset, read int64
	number := 1
	for ; lines.Scan(); number++ {
		read += int64(len(lines.Bytes())) + 1
		if read > maxText || number > 4*maxRecords || len(f.lines) >= maxRecords {
			return nil, fmt.Errorf("it is past the limits of %d GiB and %d records", maxText>>30, maxRecords)
		}
		// Files that were joined with cat keep each one's byte-order mark.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if err := document.CheckUTF8(line, number); err != nil {
			return nil, err
		}
		if line[0] != '{' {
			return nil, &document.Error{Line: number, Message: fmt.Sprintf("expected a JSON object, found %.20q", line)}
		}
		if _, err := out.Write(line); err != nil {
			return nil, err
		}
		f.lines = append(f.lines, span{offset, int32(len(line)), int32(number)})
		offset += int64(len(line))
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, &document.Error{
			Line: number, Message: fmt.Sprintf("the line is longer than the limit of %d MiB", maxLine>>20),
		}
	}
	if err := errors.Join(lines.Err(), out.Flush()); err != nil {
		return nil, err
	}
	f.text = blob.Open(spool.Data())
	return f, nil
}
