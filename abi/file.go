package abi

import "encoding/json"

// Requests on host files. Paths are absolute and must lie, with every link
// followed, under a path granted by [CapFile] or the plugin's scratch directory.
const (
	RequestFileStat    = "file.stat"    // Path → FileInfo, following links
	RequestFileList    = "file.list"    // Path → FileList, sorted, not following links
	RequestFileRead    = "file.read"    // FileRead → Data
	RequestFileWrite   = "file.write"   // Files → Empty
	RequestFileRemove  = "file.remove"  // Paths → Empty; in order, recursive, and absent is fine
	RequestFileDigest  = "file.digest"  // Path → Digest of a file, or of a directory's names, contents and execute bits
	RequestFileRecords = "file.records" // RecordQuery → RecordPage
	RequestFileFetch   = "file.fetch"   // Fetch → Path, which the plugin may then read; needs CapHTTP
)

// Path names one file.
type Path struct {
	Path string `json:"path"`
}

// Paths names several.
type Paths struct {
	Paths []string `json:"paths"`
}

// The types of [FileInfo].
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
	TypeOther     = "other"
)

// FileInfo describes a file.
type FileInfo struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Size int64  `json:"size,omitempty"`
	Mode uint32 `json:"mode,omitempty"` // permission bits
	Link string `json:"link,omitempty"` // what a symbolic link holds
}

// FileList is a directory's entries.
type FileList struct {
	Entries []FileInfo `json:"entries,omitempty"`
}

// FileRead asks for a regular file's content as it is now.
type FileRead struct {
	Path string `json:"path"`
	// MaxBytes makes a longer file [TooLarge]. Zero is the host's own limit.
	MaxBytes int64 `json:"max_bytes,omitempty"`
}

// File is a file to write, on the host or in a sandbox. Missing parents are
// made, and a file that is there is overwritten, through a link if it is one.
type File struct {
	Path string `json:"path"`
	Data Data   `json:"data,omitzero"`
	// Mode is the permission bits. Zero is 0644, or 0755 for a directory.
	Mode uint32 `json:"mode,omitempty"`
	// Directory makes a directory instead. It is for the host's files only.
	Directory bool `json:"directory,omitempty"`
}

// Files are written in order.
type Files struct {
	Files []File `json:"files"`
}

// Fetch downloads a file into the user's cache, unless it is there already.
type Fetch struct {
	URL    string `json:"url"`
	SHA256 string `json:"sha256"`
}

// RecordQuery reads a page of records from a file of Parquet, or of JSON Lines, JSON, CSV,
// YAML or TOML, gzipped or not. A mistake in the file is [BadSettings], with the line
// and the cause.
//
// A field is named by its key, or by keys and indexes joined by dots that reach
// inside it. A field that is absent or null is left out of the record.
type RecordQuery struct {
	Path string `json:"path"`
	// Whole takes the file as one record, even if it has a list of them.
	Whole bool `json:"whole,omitempty"`
	// Values are fields wanted as JSON.
	Values []string `json:"values,omitempty"`
	// Texts are fields wanted as Data: a string's content, a number or boolean
	// as it was typed, and anything else as JSON. "NAME.*" gives every entry of
	// a map or list, under "NAME.KEY", and anything else under "NAME". There a
	// map's null is empty.
	Texts []string `json:"texts,omitempty"`
	// Keys asks for each record's top-level keys, and Digest for its digest.
	Keys   bool `json:"keys,omitempty"`
	Digest bool `json:"digest,omitempty"`
	// Match keeps only the records in which a field has some text.
	Match *RecordMatch `json:"match,omitempty"`
	// Offset skips that many of the records kept. Limit is 1000 at most, and by
	// default. A page of large records is shorter.
	Offset int `json:"offset,omitempty"`
	Limit  int `json:"limit,omitempty"`
}

// RecordMatch selects records whose Field, as text, is Equals.
type RecordMatch struct {
	Field  string `json:"field"`
	Equals string `json:"equals"`
}

// RecordPage is some of the Total records that a query keeps.
type RecordPage struct {
	Records []Record `json:"records,omitempty"`
	Total   int      `json:"total"`
}

// Record is the part of one record that was asked for.
type Record struct {
	Index int `json:"index"` // position in the file, from 0
	Line  int `json:"line"`  // where it starts, from 1
	// Digest covers the whole record, and not how the file spells it.
	Digest string                     `json:"digest,omitempty"`
	Keys   []string                   `json:"keys,omitempty"`
	Values map[string]json.RawMessage `json:"values,omitempty"`
	Texts  map[string]Data            `json:"texts,omitempty"`
	// Nested names the Texts that are a list or a map, written as JSON.
	Nested []string `json:"nested,omitempty"`
	// Separator is what parts the cells, if the file is a table. A semicolon hints at decimal commas.
	Separator string `json:"separator,omitempty"`
}
