// Harbor is the Benchmark of task directories in the form that the Harbor
// framework defines.
package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

const (
	pageSize = 100
	maxDepth = 4 // of a task under the data set
)

type harbor struct {
	Dataset           string   `json:"dataset"`
	HostVariables     []string `json:"host_variables"`
	ForceBuild        bool     `json:"force_build"`
	FreshVerifier     bool     `json:"fresh_verifier"`
	ScoreReward       string   `json:"score_reward"`
	TimeoutMultiplier float64  `json:"timeout_multiplier"`

	mu    sync.Mutex
	found *search
}

func init() { guest.RegisterBenchmark(&harbor{}) }
func main() {}

func (h *harbor) Tasks(ctx context.Context, q abi.TaskQuery) (page abi.TaskPage, err error) {
	found, err := h.search(ctx)
	if err != nil {
		return page, err
	}
	from, _ := strconv.Atoi(q.Cursor) // the first cursor is empty
	if from == 0 {
		page.Problems = append(page.Problems, found.problems...)
	}
	to := min(from+pageSize, len(found.dirs))
	if to < len(found.dirs) {
		page.Next = strconv.Itoa(to)
	}
	for _, dir := range found.dirs[min(from, to):to] {
		l := loader{harbor: h, ctx: ctx, dir: dir}
		if task := l.load(); l.problems == nil {
			page.Tasks = append(page.Tasks, task)
		}
		page.Problems = append(page.Problems, l.problems...)
	}
	return page, ctx.Err()
}

// search finds the tasks' directories.
type search struct {
	dirs, problems []string
}

func (h *harbor) search(ctx context.Context) (*search, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.found != nil {
		return h.found, nil
	}
	s := &search{}
	s.walk(ctx, h.Dataset, 0)
	if s.dirs == nil && s.problems == nil {
		s.problems = []string{
			fmt.Sprintf("%s: no directory in it has a task.toml, down to %d levels", h.Dataset, maxDepth),
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	h.found = s
	return s, nil
}

func (s *search) walk(ctx context.Context, dir string, depth int) {
	entries, err := guest.ReadDir(ctx, dir)
	switch {
	case depth == 0 && errors.Is(err, abi.Invalid):
		s.problems = append(s.problems, dir+": expected a task's directory, or a directory of them")
	case depth > 0 && (errors.Is(err, abi.Invalid) || errors.Is(err, abi.NotFound)): // a link to a file, or to nothing
	case depth > 1 && errors.Is(err, abi.Denied): // too deep to be meant as a task
	case err != nil:
		s.problems = append(s.problems, err.Error())
	case has(entries, "task.toml"):
		s.dirs = append(s.dirs, dir)
	case has(entries, "instruction.md") && has(entries, "tests"):
		s.problems = append(s.problems, dir+": task.toml is missing")
	case depth < maxDepth:
		for _, entry := range entries {
			if (entry.Type == abi.TypeDirectory || entry.Type == abi.TypeSymlink) &&
				!strings.HasPrefix(entry.Name, ".") && entry.Name != "__MACOSX" {
				s.walk(ctx, path.Join(dir, entry.Name), depth+1)
			}
		}
	}
}

func has(entries []abi.FileInfo, name string) bool {
	for _, entry := range entries {
		if entry.Name == name {
			return true
		}
	}
	return false
}
