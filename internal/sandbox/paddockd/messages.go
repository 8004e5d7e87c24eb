// Package paddockd is the program that the host keeps in each sandbox. It runs commands, moves files
// and trees, and searches, as the host asks by package mux. Where sandboxes are the host's own processes,
// the same [Server] runs inside the host.
//
// It is built from this source for each sandbox's platform, so it imports only the standard library,
// abi and the packages in base.Source. A daemon can outlive the release that started it, so these
// messages only ever grow.
package paddockd

import (
	"strconv"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/child"
)

// The operations. The host sends a [Request], and for some then bytes and an empty value. The daemon sends
// any bytes, and then the result.
const (
	OpRun     = "run"     // Run, and stdin → Started, the output, and Exit
	OpEnd     = "end"     // End, for a command that another daemon started
	OpResize  = "resize"  // Resize
	OpDial    = "dial"    // Dial, and bytes → bytes
	OpListen  = "listen"  // Dial, with the port 0 for any → Dial, and then nothing until it is hung up on
	OpAccept  = "accept"  // Dial, and bytes → a value once a connection has come, and bytes
	OpStat    = "stat"    // Place → Entry, following links
	OpList    = "list"    // Place → Listing
	OpRead    = "read"    // Read → bytes, and Taken
	OpLines   = "lines"   // Lines → bytes, and Page
	OpSearch  = "search"  // Search → Found
	OpSurvey  = "survey"  // Place → Survey
	OpWrite   = "write"   // []Write, and their contents end to end
	OpUnpack  = "unpack"  // Unpack, and a tar archive
	OpCopy    = "copy"    // Move, which stays
	OpMakeDir = "makedir" // MakeDir
	OpRename  = "rename"  // Move
	OpRemove  = "remove"  // Remove

	OpMark      = "mark"      // Scan → a baseline, and Moment
	OpChanges   = "changes"   // Since, and a baseline → a line of JSON for each Change, and Changed
	OpProcesses = "processes" // Moment → the command lines of what runs that the daemon's commands have left
	OpGather    = "gather"    // Gather, and names that each end in a NUL → a tar archive
	OpSample    = "sample"    // Gather → a tar archive of the small text files there
	OpRestore   = "restore"   // Place, and an archive from OpGather with any whiteouts first
)

// The codes of errors, besides those of package abi.
const (
	// Exists is for a name that is taken, or a directory that is not empty.
	Exists abi.Code = "exists"
	// Unmet is for a file that is not as the request required.
	Unmet abi.Code = "precondition_failed"
)

// An error about a file says its path, a colon and a reason. These tell two that are [abi.Invalid] apart.
const (
	NotRegular   = "it is not a regular file"
	NotDirectory = "a file is where a directory is wanted"
)

// Request is the first value of every call.
type Request[Body any] struct {
	// User is whose rights it has, as for [abi.Command]. If the daemon cannot take them, the error is
	// [abi.Unsupported], and nothing has been done.
	User string `json:",omitempty"`
	Body Body
}

// Raw is text that need not be UTF-8, such as a file's name.
type Raw string

// MarshalText escapes what JSON would replace.
func (r Raw) MarshalText() ([]byte, error) {
	quoted := strconv.AppendQuote(nil, string(r))
	return quoted[1 : len(quoted)-1], nil
}

// UnmarshalText undoes MarshalText.
func (r *Raw) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*r = Raw(plain)
	return err
}

// Run is a command, with the meaning of [abi.Command]. An interrupt ends its Scope, and so does a hang-up.
type Run struct {
	Argv []string
	// Or are tried in turn if Argv's program is missing.
	Or    [][]string `json:",omitempty"`
	Dir   string
	Env   map[string]string
	Scope child.Scope `json:",omitempty"`
	// Stdin says that bytes follow. Merge gives both streams one pipe, which keeps them in order.
	Stdin, Merge bool `json:",omitempty"`
	// Terminal gives it one for all three. If the sandbox has none, the error is [abi.Invalid].
	Terminal *Size `json:",omitempty"`
}

// Size is a terminal's.
type Size struct{ Rows, Columns uint16 }

// Started has no Pid if the program could not be run.
type Started struct{ Pid int }

// Exit is how a command ended. Stopped says that an interrupt ended it.
type Exit struct {
	Code    int
	Stopped bool `json:",omitempty"`
}

// End ends a command.
type End struct {
	Pid   int
	Scope child.Scope
}

// Resize is for the terminal of a command.
type Resize struct {
	Pid int
	Size
}

// Dial connects to a TCP port on the sandbox's loopback, or on a Host that the sandbox can reach.
type Dial struct {
	Host string `json:",omitempty"`
	Port uint16
	// TimeoutMS bounds the wait for a Host to answer.
	TimeoutMS int64 `json:",omitempty"`
}

// Place is a path. It is absolute, or else starts at Root and may not lead out of that, even by a link.
type Place struct {
	Path Raw
	Root Raw `json:",omitempty"`
}

// Entry describes a file.
type Entry struct {
	Name Raw `json:",omitempty"`
	// Kind is "file", "directory", "link" or "other".
	Kind           string
	Mode           uint32
	Size, Modified int64 // the time is in seconds
}

// Listing is a directory's entries, in no order.
type Listing struct {
	Entries   []Entry
	Truncated bool
}

// Read asks for a regular file, following links. Past MaxBytes it is [abi.TooLarge].
type Read struct {
	Place
	MaxBytes int64
	// Tree takes a directory too, as a tar archive of its content, less what the tar patterns in Exclude match.
	Tree    bool
	Exclude []string
	// Packed takes a file as an archive of it alone, and a link to a file for no file.
	Packed bool
	// InTurn waits for any write in place that is under way.
	InTurn bool
}

// Taken describes what was read.
type Taken struct {
	Entry
	// Sockets are the first of those that an archive had to leave out.
	Sockets []Raw
}

// Lines asks for at most Count lines and MaxBytes of a file, after the first Skip.
type Lines struct {
	Place
	Skip, Count, MaxBytes int
}

// Page describes those lines.
type Page struct {
	// Total counts the file's lines. It is 0 for one that is too large to count.
	Total int
	// Partial says that MaxBytes or an interrupt cut them short.
	Partial bool
}

// Search finds the files under a directory that match Glob, if that is set, and hold Text, if that is. With
// Text, Path may also be one file. An interrupt gives what has been found.
type Search struct {
	Place
	Glob, Text string
	// Limit bounds the files or, with Lines, the lines that have Text.
	Limit int
	Lines bool
}

// Found is the files that match, in order of path.
type Found struct {
	Matches []Match
	Partial bool
}

// Match is a file, with how many of its lines match and as many of them as a reply has room for.
type Match struct {
	Path  Raw
	Count int    `json:",omitempty"`
	Lines []Line `json:",omitempty"`
}

// Line has the start of a line's text, without its end. Number counts from 1.
type Line struct {
	Number int
	Text   Raw
}

// Survey is a directory's size, and a Digest that changes when anything in it does.
type Survey struct {
	Bytes  int64
	Digest string
}

// Write is a file to write, as [abi.Upload] describes.
type Write struct {
	Place
	Size int64
	// A Mode of 0 is the old file's, or else what the umask gives. A Modified of 0 is now.
	Mode     uint32 `json:",omitempty"`
	Modified int64  `json:",omitempty"`
	How      How    `json:",omitempty"`
	// Version, if set, is [Unmet] unless it is the old file's [Version].
	Version string `json:",omitempty"`
}

// How says what becomes of what has a written file's name.
type How string

// The ways.
const (
	// Through follows links, and replaces a regular file.
	Through How = ""
	// InPlace follows links, and overwrites a regular file once the content has all come.
	InPlace How = "in place"
	// Over replaces whatever it is.
	Over How = "over"
	// Fresh is [Unmet] if there is anything.
	Fresh How = "fresh"
)

// Unpack puts an archive's content into a directory, which it makes. Only once it has all come does each
// entry take the place of any file or link of its name. Owners keeps those too, where that is allowed.
type Unpack struct {
	Place
	Owners bool
}

// MakeDir makes a directory and its parents, unless it exists. With Claim, a daemon that can makes it
// for a user who cannot.
type MakeDir struct {
	Place
	Claim bool
}

// Remove deletes a file, a link or an empty directory, or with Recursive any directory.
type Remove struct {
	Place
	// Kind, if set, is what it must be. Spare is a directory that it must not be, or hold.
	Kind      string
	Spare     Raw
	Recursive bool
}

// Move takes From to a name that is free, or copies a file or a directory's content over whatever is there.
type Move struct {
	From Remove
	To   Place
}

// OwnPrefix starts the name of whatever Paddock and its plugins keep in a sandbox. Outside the workspace,
// a scan passes over those.
const OwnPrefix = ".paddock"

// Scan says what is watched for changes: all that can be written under Root and is the sandbox's own.
// With no Root, a mark only takes the time.
type Scan struct{ Root, Workspace Raw }

// Moment is one in a sandbox.
type Moment struct {
	// Time is in nanoseconds. A file that changes later has a greater ctime.
	Time int64
	// Daemon is its process id, and Born when that started, in ticks since the boot. Inside the host, Born is 0.
	Daemon int
	Born   uint64
}

// Since asks what has changed after Mark, whose baseline follows. What last changed no later than Agent is Early.
// Programs are looked for on the PATH of a command that has Env.
type Since struct {
	Scan
	Mark, Agent int64
	Env         map[string]string
}

// The ways in which a file changes.
const (
	Added    = "added"
	Modified = "modified" // in its content, mode or owner; for a directory, also in its entries
	Deleted  = "deleted"  // with all that it held
)

// Change is one to a file, a link or a directory. One that has become another kind is Deleted and then Added.
type Change struct {
	// Path is absolute, and has no link before its last name.
	Path Raw
	How  string
	// Kind is as for [Entry].
	Kind  string
	Mode  uint32 `json:",omitempty"`
	Size  int64  `json:",omitempty"`
	Link  Raw    `json:",omitempty"`
	Early bool   `json:",omitempty"`
}

// MaxChanges bounds a list of them.
const MaxChanges = 250_000

// Changed goes with such a list.
type Changed struct {
	// Truncated says that there were more than [MaxChanges].
	Truncated bool
	// Missed names a place that may have changed in a way that the list lacks, if there is one.
	Missed Raw
	// Programs has each name on the PATH that some change bears on, with the places where it is found, in order.
	Programs map[Raw][]Program
}

// Program is one place where a name is found.
type Program struct {
	// Way is its path, and then that of each file to which a link leads on.
	Way []Raw
	// OffPath says that it is in ~/.local/bin, which scripts often put first, and that this is not on the PATH.
	OffPath bool `json:",omitempty"`
}

// Gather asks for files under a directory, each by itself, at their paths from there.
type Gather struct {
	Root     Raw
	MaxBytes int64
}

// Whiteout is a record of a tar entry that stands for the deletion of the file which its value names.
const Whiteout = "PADDOCK.deleted"
