// Package records answers [abi.RecordQuery], so that plugins need no parsers and
// take from a data file only the fields that they use.
package records

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/config/document"
)

// A page ends at either of these.
const (
	maxPageRecords = 1000
	maxPageBytes   = 8 << 20
)

// Library holds the files that have been queried, each as it was when first
// read, so that a run sees one version of it. The zero Library is ready to use.
type Library struct {
	mu    sync.Mutex
	files map[string]*file
}

// Query reads a page. It calls open if it has yet to read the file.
func (l *Library) Query(q abi.RecordQuery, open func() (io.ReadCloser, error)) (abi.RecordPage, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.files[q.Path]
	if f == nil || q.Whole {
		r, err := open()
		if err != nil {
			return abi.RecordPage{}, err
		}
		defer func() { _ = r.Close() }()
		if f, err = load(q.Path, r, slices.Concat(q.Texts, q.Values), q.Whole); err != nil {
			return abi.RecordPage{}, badFile(q.Path, err)
		}
	}
	if !q.Whole {
		if l.files == nil {
			l.files = map[string]*file{}
		}
		l.files[q.Path] = f
	}
	page, err := f.page(&q)
	if err != nil {
		return abi.RecordPage{}, badFile(q.Path, err)
	}
	return page, nil
}

func badFile(name string, err error) error {
	return abi.Errorf(abi.BadSettings, "%v", document.In(name, err))
}

func (f *file) page(q *abi.RecordQuery) (abi.RecordPage, error) {
	page := abi.RecordPage{Total: f.len()}
	position := func(i int) int { return i }
	if q.Match != nil {
		byText, err := f.index(q.Match.Field)
		if err != nil {
			return page, err
		}
		kept := byText[q.Match.Equals]
		page.Total, position = len(kept), func(i int) int { return kept[i] }
	}
	limit := min(cmp.Or(q.Limit, maxPageRecords), maxPageRecords)
	var size int64
	for i := max(q.Offset, 0); i < page.Total && len(page.Records) < limit && size < maxPageBytes; i++ {
		n, err := f.record(position(i))
		if err != nil {
			return page, err
		}
		record := f.project(n, q)
		record.Index = position(i)
		for _, text := range record.Texts {
			size += text.Len()
		}
		page.Records = append(page.Records, record)
	}
	return page, nil
}

func (f *file) index(field string) (map[string][]int, error) {
	if byText, ok := f.matches[field]; ok {
		return byText, nil
	}
	byText := map[string][]int{}
	for i := range f.len() {
		n, err := f.record(i)
		if err != nil {
			return nil, err
		}
		if value := f.field(n, field); !value.IsNull() {
			byText[text(value)] = append(byText[text(value)], i)
		}
	}
	if f.matches == nil {
		f.matches = map[string]map[string][]int{}
	}
	f.matches[field] = byText
	return byText, nil
}

func (f *file) project(n *document.Node, q *abi.RecordQuery) abi.Record {
	record := abi.Record{
		Line: n.Line, Separator: f.separator, Values: map[string]json.RawMessage{}, Texts: map[string]abi.Data{},
	}
	if q.Keys {
		record.Keys = n.Keys
	}
	if q.Digest {
		sum := sha256.Sum256(canonical(nil, n))
		record.Digest = hex.EncodeToString(sum[:16])
	}
	for _, name := range q.Values {
		if value := f.field(n, name); !value.IsNull() {
			record.Values[name] = marshal(value)
		}
	}
	put := func(name string, value *document.Node) {
		if value.IsNull() {
			return
		}
		record.Texts[name] = blob.FromString(text(value))
		if value.Kind >= document.List {
			record.Nested = append(record.Nested, name)
		}
	}
	for _, name := range q.Texts {
		prefix, every := strings.CutSuffix(name, "*")
		if !every || !strings.HasSuffix(prefix, ".") {
			put(name, f.field(n, name))
			continue
		}
		for i, key := range n.Keys { // as a table's header spells them
			if strings.HasPrefix(key, prefix) {
				put(key, n.Items[i])
			}
		}
		name = strings.TrimSuffix(prefix, ".")
		switch group := expand(f.field(n, name)); {
		case group.IsNull():
		case group.Kind == document.Map:
			for i, key := range group.Keys {
				record.Texts[prefix+key] = abi.Data{} // a key with no value still names something
				put(prefix+key, group.Items[i])
			}
		case group.Kind == document.List:
			for i, item := range group.Items {
				put(prefix+strconv.Itoa(i), item)
			}
		default:
			put(name, group)
		}
	}
	return record
}

func (f *file) field(record *document.Node, name string) *document.Node {
	if f.separator != "" {
		name = document.Column(name)
	}
	return reach(record, name)
}

// reach follows a dotted name, in which a key may itself hold dots.
func reach(n *document.Node, name string) *document.Node {
	if child := n.Child(name); child != nil {
		return child
	}
	for i := range len(name) {
		if name[i] == '.' && n.Child(name[:i]) != nil {
			return reach(expand(n.Child(name[:i])), name[i+1:])
		}
	}
	return nil
}

// expand reads a table's cell that holds a list or a map as JSON.
func expand(n *document.Node) *document.Node {
	if n != nil && n.Kind == document.String && n.Plain {
		values, err := document.ParseJSON([]byte(n.Text), n.Line)
		if err == nil && len(values) == 1 && values[0].Kind >= document.List {
			return values[0]
		}
	}
	return n
}

func text(n *document.Node) string {
	if n.Kind == document.List || n.Kind == document.Map {
		return string(marshal(n))
	}
	return n.Text
}

func marshal(n *document.Node) []byte {
	data, _ := json.Marshal(n.Value()) // every Value has an encoding
	return data
}

// canonical appends a form of n that is the same however a file spells it.
// Stored runs depend on it, so it must never change.
func canonical(buf []byte, n *document.Node) []byte {
	counted := func(buf []byte, tag byte, s string) []byte {
		return append(binary.AppendUvarint(append(buf, tag), uint64(len(s))), s...)
	}
	switch n.Kind {
	case document.Null:
		return append(buf, '~')
	case document.List:
		buf = append(buf, '[')
		for _, item := range n.Items {
			buf = canonical(buf, item)
		}
	case document.Map:
		order := make([]int, len(n.Keys))
		for i := range order {
			order[i] = i
		}
		slices.SortFunc(order, func(a, b int) int { return strings.Compare(n.Keys[a], n.Keys[b]) })
		buf = append(buf, '{')
		for _, i := range order {
			if !n.Items[i].IsNull() {
				buf = canonical(counted(buf, 'k', n.Keys[i]), n.Items[i])
			}
		}
	default:
		return counted(buf, 's', n.Text)
	}
	return append(buf, ')')
}
