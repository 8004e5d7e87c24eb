package session

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// The states of a session, besides those of an [abi.Sandbox].
const (
	// StateGone is a sandbox that the provider no longer has.
	StateGone = "gone"
	// StateUnknown is one that was made with other settings, and that these do not find.
	StateUnknown = "unknown"
	// StateEnded is a session that has only its workspace, persistent or saved.
	StateEnded = "ended"
)

// Info describes a session.
type Info struct {
	Name        string    `json:"name"`
	Environment string    `json:"environment"`
	State       string    `json:"state"`
	Handle      string    `json:"handle,omitempty"`
	Workspace   string    `json:"workspace,omitempty"`
	LastUsed    time.Time `json:"last_used"`
	Persistent  bool      `json:"persistent"`
	// SavedUntil is when an ended session's saved workspace is deleted.
	SavedUntil time.Time `json:"saved_until,omitzero"`
	// Outdated says that the sandbox was made with other settings than today's.
	Outdated bool `json:"outdated"`
}

func (s *Session) info(r *record, state string, used time.Time) Info {
	return Info{
		Name: r.Name, Environment: s.m.Provider.ID, State: state, Handle: r.Sandbox.Handle,
		Workspace: r.Sandbox.Workspace, LastUsed: used.UTC().Truncate(time.Second), Persistent: r.Volume != "",
		Outdated: s.m.outdated(r),
	}
}

// List describes the sessions, by name. It counts as no use of them.
func (m *Manager) List(ctx context.Context) ([]Info, error) {
	keys, err := stems(m.dir, extRecord)
	ended, endedErr := stems(filepath.Join(m.dir, dirEnded), extRecord)
	if err := errors.Join(err, endedErr); err != nil {
		return nil, err
	}
	read := func(name string) *record {
		r, err := readRecord(name)
		if err != nil {
			m.log.Warn().Msg(err.Error())
		}
		return r
	}
	// The records are read first, so that a sandbox made meanwhile is not taken for gone.
	infos, records := []Info{}, map[*Session]*record{}
	for _, key := range keys {
		s := &Session{m: m, key: key}
		if r := read(s.path(extRecord)); r != nil {
			records[s] = r
		}
	}
	found, err := m.Provider.List(ctx, map[string]string{labelKind: kindSession})
	if err != nil {
		return nil, err
	}
	for s, r := range records {
		state := stateAmong(found, r)
		switch {
		case state != "":
		case r.Sandbox.Handle == "" && r.Lost == "":
			state = abi.StatePending
		case !m.here(r.Place):
			state = StateUnknown
		}
		infos = append(infos, s.info(r, cmp.Or(state, StateGone), s.lastUse()))
	}
	for _, key := range ended {
		s := &Session{m: m, key: key}
		r, saved := read(s.endedPath()), s.isSaved()
		if r == nil || r.Volume == "" && !saved || slices.Contains(keys, key) {
			continue
		}
		info := s.info(r, StateEnded, modified(s.endedPath()))
		if saved {
			info.SavedUntil = s.savedUntil(r).UTC().Truncate(time.Second)
		}
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Name, b.Name) })
	return infos, nil
}

// Report is what a session's sandbox says of itself. What it cannot say is empty.
type Report struct {
	Info
	System       string `json:"system"`
	Kernel       string `json:"kernel"`
	Architecture string `json:"architecture"`
	User         string `json:"user"`
	Limits       Limits `json:"limits"`
	// Tools has the first line of each well-known program's version.
	Tools map[string]string `json:"tools"`
}

// Limits are the sandbox's own, or else its machine's.
type Limits struct {
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	Processes   int64   `json:"processes,omitempty"`
	// DiskBytes is what is free for the workspace.
	DiskBytes int64 `json:"disk_bytes,omitempty"`
}

// inspection prints a key and a value on each line. It needs only a POSIX shell.
//
//go:embed sh/inspect.sh
var inspection string

// Inspect asks the sandbox about itself, by Visit.
func (s *Session) Inspect(ctx context.Context) (report Report, loss Loss, err error) {
	loss, err = s.Visit(ctx, func(box *sandbox.Box) error {
		res, err := box.Script(ctx,
			abi.Command{Shell: inspection, MaxOutput: 64 << 10, TimeoutMS: time.Minute.Milliseconds()})
		if err != nil {
			return err
		}
		text, err := blob.String(res.Stdout)
		report = parseReport(text)
		r, readErr := readRecord(s.path(extRecord))
		if r != nil {
			report.Info = s.info(r, abi.StateRunning, time.Now())
		}
		return errors.Join(err, readErr)
	})
	return report, loss, err
}

func parseReport(text string) Report {
	values, tools := map[string]string{}, map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if tool, ok := strings.CutPrefix(key, "tool."); ok {
			tools[tool] = value
		} else {
			values[key] = value
		}
	}
	// Anything else, such as "max", -1 or the largest multiple of a page, is no limit.
	number := func(text string) int64 {
		if n, err := strconv.ParseInt(text, 10, 53); err == nil && n > 0 {
			return n
		}
		return 0
	}
	limits := Limits{
		CPUs:        float64(number(values["cpus"])),
		MemoryBytes: least(number(values["memory"]), number(values["memory_kib"])<<10),
		Processes:   number(values["processes"]),
		DiskBytes:   number(values["disk_kib"]) << 10,
	}
	if quota, period, _ := strings.Cut(values["quota"], " "); number(period) > 0 {
		limits.CPUs = least(limits.CPUs, float64(number(quota))/float64(number(period)))
	}
	return Report{
		System: cmp.Or(values["system"], values["kernel"]), Kernel: values["kernel"],
		Architecture: values["architecture"], User: cmp.Or(values["user"], values["uid"]), Limits: limits, Tools: tools,
	}
}

// least is min for limits, of which zero is none.
func least[T int64 | float64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }
