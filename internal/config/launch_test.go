package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

func launchOf(text, extension string) ([]Request, error) {
	node, err := document.ParseMap([]byte(text), extension)
	if err != nil {
		return nil, err
	}
	return parseLaunch(Layer{Node: node, Source: "launch", IsFile: true, Dir: "/project"})
}

// spelled writes a request on a line, each block as its id and its layers.
func spelled(r Request) string {
	text := fmt.Sprint(r.Name, " ", r.Attempts, " ", r.Concurrency)
	for _, b := range []Block{r.Benchmark, r.Harness, r.Model, r.Environment} {
		text += " |" + b.Ref
		for _, l := range b.Layers {
			settings, _ := json.Marshal(l.Node.Value())
			text += string(settings)
		}
	}
	return text
}

const inheriting = `
defaults:
  benchmark: {limit: 2}
  harness: react
  model: {id: org/Model-1.5, temperature: 0}
  environment: {id: opensandbox, image: python}
  attempts: 3
requests:
  - benchmark: mbpp
  - benchmark: {id: mbpp, limit: 5}
    environment: {id: opensandbox, domain: here}
    attempts: 1
    concurrency: "8"
  - name: 2026
    benchmark: plugins/mine.wasm
    harness: oracle
    model: null
    environment: {id: docker}
`

func TestRequestsInheritOnlyFromTheSameID(t *testing.T) {
	requests, err := launchOf(inheriting, ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{
		`mbpp-react-org-model-1.5 3 0 |mbpp{"limit":2} |react |org/Model-1.5{"temperature":0} ` +
			`|opensandbox{"image":"python"}`,
		`mbpp-react-org-model-1.5-2 1 8 |mbpp{"limit":2}{"limit":5} |react |org/Model-1.5{"temperature":0} ` +
			`|opensandbox{"image":"python"}{"domain":"here"}`,
		`2026 3 0 |/project/plugins/mine.wasm{"limit":2} |oracle | |docker`,
	} {
		if got := spelled(requests[i]); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestLaunchFormatsAgree(t *testing.T) {
	for extension, text := range map[string]string{
		".json": `{"defaults": {"harness": {"id": "nop"}}, "requests": [{"name": "a", "benchmark": {"id": "tasks", ` +
			`"limit": 2}}]}`,
		".toml": "[defaults.harness]\nid = 'nop'\n[[requests]]\nname = 'a'\nbenchmark = {id = 'tasks', limit = 2}\n",
		".yaml": "x-h: &h {id: nop}\nrequests:\n- {name: a, harness: *h, benchmark: {id: tasks, limit: 2}}\n",
	} {
		requests, err := launchOf(text, extension)
		if err != nil || spelled(requests[0]) != `a 0 0 |tasks{"limit":2} |nop | |` {
			t.Errorf("%s: %+v, %v", extension, requests, err)
		}
	}
}

var badLaunches = map[string][]string{
	"requests: [" + strings.Repeat("{},", 300) + "]": {"a list of 1 to 256 runs"},
	"": {"it needs requests or a matrix"},
	"request: []": {
		`launch:1: unknown key "request"; did you mean "requests"?`,
	},
	"requests: {harness: nop}":   {"requests must be a list"},
	"format: 2\nrequests: [nop]": {"upgrade Paddock", "launch:2: a request must be a map"},
	`{defaults: {benchmark: b, harness: h}, requests: [{name: "\u00e9"}, {name: "e\u0301"}, {model: {base_url: u}}]}`: {
		"is also named", "no model id",
	},
	`defaults: {name: x, harness: nop, concurrency: 0}
requests:
  - {name: ../up, benchmark: [tasks], attempts: 1.5}
  - {name: Same, benchmark: {id: null}, enviroment: local}
  - {name: same, benchmark: {limit: 1}}`: {
		`launch:1: unknown key "name"`, "launch:1: concurrency must be a whole number from 1",
		"launch:3: name must be text of 1 to 100 bytes", "launch:3: benchmark must be an id",
		"launch:3: attempts must be a whole number", "launch:4: id must be text", `did you mean "environment"?`,
		"launch:5: the request has no benchmark id", `launch:5: the request at launch:4 is also named "same"`,
	},
}

func TestEveryMistakeInALaunchFileIsTold(t *testing.T) {
	for text, wants := range badLaunches {
		_, err := launchOf(text, ".yaml")
		for _, want := range wants {
			if !errors.Is(err, abi.BadSettings) || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v\nwant %q", text, err, want)
			}
		}
	}
}

func FuzzLaunch(f *testing.F) {
	f.Add(inheriting)
	f.Add("requests: [{benchmark: 任务, harness: ..}, {benchmark: ., harness: ..}]")
	for text := range badLaunches {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		requests, err := launchOf(text, ".yaml")
		seen := map[string]bool{}
		for i := 0; i < len(requests) && err == nil; i++ {
			name := strings.ToLower(requests[i].Name)
			if seen[name] || !filepath.IsLocal(name) || name != filepath.Base(name) || name == "." {
				t.Fatalf("%q cannot be a directory of its own", name)
			}
			seen[name] = true
		}
	})
}
