package records

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Limits on a Parquet file, whose rows are all held in memory.
const (
	maxParquet       = 2 << 30
	maxParquetValues = 20_000_000
)

var errParquetSize = fmt.Errorf("it is past the limits of %d GiB, unpacked, and %d values",
	maxParquet>>30, maxParquetValues)

// loadParquet gives each row its number, from 1, as its line.
func loadParquet(r io.Reader) (f *file, err error) {
	defer func() {
		if cause := recover(); cause != nil { // as the library does for a schema that it cannot follow
			f, err = nil, fmt.Errorf("it is not valid Parquet: %v", cause)
		}
	}()
	data, err := blob.Read(r, maxParquet)
	if err != nil {
		return nil, err
	}
	opened, err := parquet.OpenFile(blob.Open(data), data.Len(), parquet.SkipPageIndex(true),
		parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, fmt.Errorf("it is not valid Parquet: %w", err)
	}
	var size, values int64
	for _, group := range opened.Metadata().RowGroups {
		for _, column := range group.Columns {
			size += min(max(column.MetaData.TotalUncompressedSize, 0), maxParquet+1)
			values += min(max(column.MetaData.NumValues, 0), maxParquetValues+1)
		}
	}
	if size > maxParquet || values > maxParquetValues {
		return nil, errParquetSize
	}

	rows := parquet.NewReader(opened)
	defer func() { _ = rows.Close() }()
	for f = new(file); ; {
		row := map[string]any{}
		switch err := rows.Read(&row); {
		case errors.Is(err, io.EOF):
			return f, nil
		case err != nil:
			return nil, fmt.Errorf("it is not valid Parquet: %w", err)
		case len(f.nodes) == maxRecords:
			return nil, errParquetSize
		}
		n := &document.Node{Kind: document.Map, Line: len(f.nodes) + 1}
		for _, field := range opened.Schema().Fields() {
			n.Keys, n.Items = append(n.Keys, field.Name()), append(n.Items, nodeOf(row[field.Name()], n.Line))
		}
		f.nodes = append(f.nodes, n)
	}
}

// nodeOf keeps bytes as they are, in a string, so that a column may hold images.
func nodeOf(value any, line int) *document.Node {
	n := &document.Node{Kind: document.String, Line: line}
	switch v := value.(type) {
	case nil:
		n.Kind = document.Null
	case string:
		n.Text = v
	case []byte:
		n.Text = string(v)
	case bool:
		n.Kind, n.Text = document.Bool, strconv.FormatBool(v)
	case time.Time:
		n.Text = v.Format(time.RFC3339Nano)
	case []any:
		n.Kind = document.List
		for _, item := range v {
			n.Items = append(n.Items, nodeOf(item, line))
		}
	case map[string]any:
		n.Kind, n.Keys = document.Map, slices.Sorted(maps.Keys(v))
		for _, key := range n.Keys {
			n.Items = append(n.Items, nodeOf(v[key], line))
		}
	default:
		if n.Kind, n.Text = document.Number, fmt.Sprint(v); n.Text == "NaN" { // which data frames write for no value
			n.Kind = document.Null
		}
	}
	return n
}
