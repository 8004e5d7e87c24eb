package benchmarks

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/results"
	pt "github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// homeWithNoSources shares only the plugins with other tests, whose cache outlasts them.
func homeWithNoSources(t *testing.T) *pt.Home {
	h := pt.NewHome(t)
	shared, own := h.Env["XDG_CACHE_HOME"], filepath.Join(h.Dir, "..", "cache")
	pt.Must(t, os.MkdirAll(filepath.Join(own, "paddock"), 0o700))
	for _, name := range []string{"paddock/builtin", "paddock/compiled"} {
		pt.Must(t, os.MkdirAll(filepath.Join(shared, name), 0o700))
		pt.Must(t, os.Symlink(filepath.Join(shared, name), filepath.Join(own, name)))
	}
	h.Env["XDG_CACHE_HOME"] = own
	return h
}

func pinOf(t *testing.T, h *pt.Home, dir string) config.Source {
	run, err := results.ReadRun(filepath.Join(h.Dir, dir))
	pt.Must(t, err)
	return run.Definition.Sources["dataset"]
}

func TestAFileIsFetchedOnceAcrossBreaks(t *testing.T) {
	t.Parallel()
	h := homeWithNoSources(t)
	content := "q,a\n" + strings.Repeat("What is a half?,1/2\n", 3)
	var mu sync.Mutex
	var ranges []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("ETag", `"1"`)
		switch ranges = append(ranges, r.Header.Get("Range")); len(ranges) {
		case 1: // it breaks off
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = fmt.Fprint(w, content[:10])
		case 2:
			http.NotFound(w, r)
		default:
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		}
	}))
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	definitions := fmt.Sprintf(`definitions:
  halves: &halves
    plugin: tasks
    params: {columns: {prompt: q, target: a}, match: math}
    sources: {dataset: {url: "%s/q.csv"}}
  pinned: {<<: *halves, sources: {dataset: {url: "%[1]s/q.csv", sha256: "%064d"}}}
  muddled: {plugin: tasks, sources: {dataset: {url: "%[1]s/q.csv", commit: main}}}
benchmarks: {tasks: {dataset: mine.yaml, limit: 1}, halves: {limit: 2}}
`, server.URL, 0)
	h.Write("paddock.yaml", definitions)
	pt.Contains(t, h.Exec(2, "run", "halves", "oracle").Stderr, "defines a benchmark", "config approve")
	pt.Must(t, os.Remove(filepath.Join(h.Dir, "paddock.yaml")))
	h.WriteConfig(definitions)

	pt.Contains(t, h.Exec(2, "run", "halves", "oracle", "-B", "macth=math").Stderr, "benchmark halves: macth")
	pt.Contains(t, h.Exec(2, "run", "halves", "oracle").Stderr, "404 Not Found", "-B dataset=PATH")
	pt.Contains(t, h.Exec(0, "run", "halves", "oracle", "--out", "a").Stdout, "a: halves oracle", "2 passed")
	if got := pinOf(t, h, "a").SHA256; got != sum || strings.Join(ranges, " ") != " bytes=10- bytes=10-" {
		t.Errorf("it is pinned to %s, after the ranges %q", got, ranges)
	}
	pt.Contains(t, h.Exec(2, "run", "pinned", "oracle").Stderr, "is "+sum+", and should be 000")

	server.Close()
	pt.Contains(t, h.Exec(0, "run", "halves", "oracle", "--out", "a").Stderr, "nothing left to do")
	pt.Contains(t, h.Exec(0, "regrade", "a", "--out", "b").Stdout, "b: halves oracle", "2 passed")
	h.Write("copy.csv", content)
	pt.Contains(t, h.Exec(0, "run", "pinned", "oracle", "-B", "dataset=copy.csv").Stdout,
		"runs/pinned-oracle-", "3 passed")
	pt.Contains(t, h.Exec(2, "run", "halve", "oracle").Stderr, `did you mean "halves"`)
	listed := h.Exec(2, "list")
	pt.Contains(t, listed.Stdout, "halves", "swebench-verified")
	pt.Contains(t, listed.Stderr, "definition muddled: sources/dataset", "commit only with git")
}

func TestAGatedDataSetIsPinnedOnFirstUse(t *testing.T) {
	t.Parallel()
	h := homeWithNoSources(t)
	const token, commit = "hf_barn8c1f0b7e55a1c9d2", "0123456789abcdef0123456789abcdef01234567"
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token went to another site")
		}
		_, _ = fmt.Fprint(w, "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3,"+
			"Subdomain,Record ID,High-level domain\nWhich?,hay,oats,rye,straw,Feed,r1,Biology\n")
	}))
	defer store.Close()
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/datasets/Idavidrein/gpqa/revision/main":
			_, _ = fmt.Fprintf(w, `{"sha": %q}`, commit)
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/datasets/Idavidrein/gpqa/resolve/"+commit+"/gpqa_diamond.csv":
			http.Redirect(w, r, strings.Replace(store.URL, "127.0.0.1", "localhost", 1), http.StatusFound)
		}
	}))
	defer hub.Close()
	h.Env["HF_ENDPOINT"], h.Env["HF_TOKEN"] = hub.URL, ""
	pt.Contains(t, h.Exec(2, "run", "gpqa-diamond", "oracle").Stderr, "401", "set HF_TOKEN")
	h.Env["HF_TOKEN"] = token
	h.Exec(0, "run", "gpqa-diamond", "oracle", "--out", "a")
	pt.Contains(t, h.Exec(0, "report", "a", "--by", "high-level_domain").Stdout, "1 passed", "Biology")
	if pin := pinOf(t, h, "a"); pin.Revision != commit || len(pin.SHA256) != 64 {
		t.Errorf("it is pinned to %+v", pin)
	}
}

func TestTasksComeFromGitAndFromARegistry(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	h := homeWithNoSources(t)
	writeTask(t, h, "feed", nil)
	writeTask(t, h, "groom", nil)
	repository := filepath.Join(h.Dir, "set")
	commit := func(line string) string {
		cmd := exec.Command("sh", "-c", line+"; git add . && git -c user.name=a -c user.email=a@example.com "+
			"commit -qm - && git rev-parse HEAD")
		cmd.Dir = repository
		output, err := cmd.Output()
		pt.Must(t, err)
		return strings.TrimSpace(string(output))
	}
	first := commit("git init -q")
	second := commit("git rm -rq groom; ln -s / root; echo 'version https://git-lfs.github.com/spec/v1' >big")
	task := func(name, path, commit string) record {
		return record{"name": name, "path": path, "git_url": repository, "git_commit_id": commit}
	}
	registry := pt.JSON([]record{
		{"name": "barn", "version": "1.0", "tasks": []record{task("x", "groom", first), task("y", "feed", second)}},
		{"name": "climbs", "version": "1", "tasks": []record{task("x", "../set/feed", first)}},
		{"name": "link", "version": "1", "tasks": []record{task("x", "root", second)}},
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, registry)
	}))
	defer server.Close()
	local := h.Write("registry.json", registry)
	env := h.Use("opensandbox").Flags()
	try := func(status int, source record, more ...string) string {
		definition := record{"plugin": "harbor", "sources": record{"dataset": source}}
		h.WriteConfig(pt.JSON(record{"definitions": record{"barn": definition}}))
		r := h.Exec(status, append(append([]string{"run", "barn", "nop"}, env...), more...)...)
		return r.Stdout + r.Stderr
	}
	pt.Contains(t, try(0, record{"git": repository, "commit": first}, "--dry-run"), "2 tasks")
	try(0, record{"git": repository, "path": "feed"}, "--out", "head")
	if pin := pinOf(t, h, "head"); pin.Commit != second {
		t.Errorf("it is pinned to %+v", pin)
	}
	try(0, record{"registry": local, "name": "barn@1.0"}, "--out", "listed")
	if trials := pt.Trials(t, filepath.Join(h.Dir, "listed")); len(trials) != 2 || len(trials[0].TaskID) != 1 {
		t.Errorf("its trials are %s", pt.JSON(trials))
	}
	for want, source := range map[string]record{
		"big is kept in Git LFS":       {"git": repository},
		`did you mean "barn@1.0"`:      {"registry": local, "name": "barn@1.1"},
		"leads out of":                 {"registry": local, "name": "climbs@1"},
		"is a symbolic link":           {"registry": local, "name": "link@1"},
		"transport 'file' not allowed": {"registry": server.URL, "name": "barn@1.0"},
		"and should be 000":            {"registry": local, "name": "barn@1.0", "sha256": strings.Repeat("0", 64)},
	} {
		pt.Contains(t, try(2, source), want)
	}
}

// Each is run on a row in the form of its real ones, or else as far as its settings.
func TestBuiltInDefinitions(t *testing.T) {
	t.Parallel()
	h := pt.NewHome(t)
	var all []config.Definition
	pt.Must(t, json.Unmarshal([]byte(h.Exec(0, "list", "--json").Stdout), &all))
	manual, err := os.ReadFile(filepath.Join(pt.Root(), "docs", "catalog.md"))
	pt.Must(t, err)
	if len(all) < 15 {
		t.Errorf("there are %d", len(all))
	}
	row := record{
		"unique_id": "a", "question_id": 7, "Record ID": "r", "problem": "Which?", "question": "Which?",
		"Question": "Which?", "options": []string{"x", "y"}, "choices": []string{"x", "y"}, "category": "law",
		"cot_content": "The answer is (B).", "Correct Answer": "x", "Incorrect Answer 1": "y", "answer": 1,
	}
	for _, d := range all {
		pt.Contains(t, string(manual), "`"+d.Name+"`")
		args := []string{"run", d.Name, "oracle", "-B", "dataset=" + writeLines(h, "rows.jsonl", row)}
		switch {
		case d.Plugin != "tasks":
			pt.Contains(t, h.Exec(2, "run", d.Name, "oracle", "-B", "limit=x").Stderr, "benchmark "+d.Name+": limit")
		case d.Name == "simpleqa":
			pt.Contains(t, h.Exec(2, args...).Stderr, "--judge-model")
		case d.Name == "mmlu-pro":
			lettered := maps.Clone(row)
			lettered["answer"] = "B"
			writeLines(h, "rows.jsonl", lettered)
			lettered["question"] = "Another?"
			args = append(args, "-B", "examples="+writeLines(h, "examples.jsonl", lettered))
			fallthrough
		default:
			pt.Contains(t, h.Exec(0, args...).Stdout, d.Name+" oracle", "1 passed")
		}
	}
}
