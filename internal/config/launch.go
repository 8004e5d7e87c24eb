package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Limits on a launch file.
const (
	maxRequests = 256
	maxName     = 100
	// MaxConcurrency also bounds the flag.
	MaxConcurrency = 100_000
	maxAttempts    = 1_000_000
)

// Request is one run of a launch file, with the file's defaults applied.
type Request struct {
	// Name is its directory's, and no other request has it. Where is its place in the file.
	Name, Where                                   string
	Benchmark, Harness, Model, Judge, Environment Block
	// These are zero if the file does not set them.
	Attempts, Concurrency int
}

// Block is an id and its settings, weakest first.
type Block struct {
	ID     string
	Layers []Layer
	// Uninherited are the layers of the defaults, if those are for another id.
	Uninherited []Layer
}

var defaultsKeys = []string{"benchmark", "harness", "model", "judge", "environment", "attempts", "concurrency"}

// ReadLaunch reads a launch file. The error lists every mistake in its shape. Ids
// and settings are checked when they are resolved.
func ReadLaunch(name string) ([]Request, error) {
	file, err := File(name)
	if err != nil {
		return nil, err
	}
	return parseLaunch(file)
}

func parseLaunch(file Layer) ([]Request, error) {
	r := &launchReader{file: file, errs: []error{file.CheckKeys("format", "defaults", "requests", "$schema")}}
	list, defaults := file.Node.Get("requests"), file.Node.Get("defaults")
	if list.IsNull() || list.Kind != document.List || len(list.Items) == 0 || len(list.Items) > maxRequests {
		r.refuse(cmp.Or(list, file.Node), "requests must be a list of 1 to %d runs, each with a benchmark and a harness", maxRequests)
		return nil, errors.Join(r.errs...)
	}
	var base Request
	if !defaults.IsNull() && r.isMap(defaults, "defaults", defaultsKeys) {
		base = r.over(base, defaults)
	}
	var requests []Request
	for _, item := range list.Items {
		if !r.isMap(item, "a request", append([]string{"name"}, defaultsKeys...)) {
			continue
		}
		req := r.over(base, item)
		req.Name, req.Where = r.name(r.expand(item.Get("name"))), file.Where(item)
		for i, b := range []Block{req.Benchmark, req.Harness, req.Model, req.Judge} {
			// Settings in the defaults may be meant for other requests' models.
			if key := defaultsKeys[i]; b.ID == "" && (i < 2 || !item.Get(key).IsNull()) {
				r.refuse(item, "the request has no %s id, and defaults gives none", key)
			}
		}
		requests = append(requests, req)
	}
	r.nameTheRest(requests)
	return requests, errors.Join(r.errs...)
}

type launchReader struct {
	file Layer
	errs []error
}

func (r *launchReader) refuse(n *document.Node, format string, args ...any) {
	r.errs = append(r.errs, abi.Errorf(abi.BadSettings, "%s: %s", r.file.Where(n), fmt.Sprintf(format, args...)))
}

// expand is for the values that are no plugin's or model's settings.
func (r *launchReader) expand(n *document.Node) *document.Node {
	value, _, err := expand(n, os.Getenv)
	if err != nil {
		r.refuse(n, "%v", err)
	}
	return value
}

func (r *launchReader) part(n *document.Node) Layer {
	l := r.file
	l.Node = n
	return l
}

func (r *launchReader) isMap(n *document.Node, what string, keys []string) bool {
	if n.Kind != document.Map {
		r.refuse(n, "%s must be a map with keys among %s", what, strings.Join(keys, ", "))
		return false
	}
	r.errs = append(r.errs, r.part(n).CheckKeys(keys...))
	return true
}

// over returns a request with what a map sets laid over it.
func (r *launchReader) over(req Request, n *document.Node) Request {
	req.Benchmark, req.Harness = r.block(req.Benchmark, n, "benchmark"), r.block(req.Harness, n, "harness")
	req.Model, req.Judge = r.block(req.Model, n, "model"), r.block(req.Judge, n, "judge")
	req.Environment = r.block(req.Environment, n, "environment")
	req.Attempts = r.count(req.Attempts, n, "attempts", maxAttempts)
	req.Concurrency = r.count(req.Concurrency, n, "concurrency", MaxConcurrency)
	return req
}

// block reads a map with an id among its settings, or an id by itself. A null,
// or an id other than the one inherited, drops what was inherited.
func (r *launchReader) block(inherited Block, parent *document.Node, key string) Block {
	n := parent.Get(key)
	switch {
	case n == nil:
		return inherited
	case n.IsNull():
		return Block{}
	}
	b, id := inherited, n
	if n.Kind == document.Map {
		id = n.Get("id")
	}
	if id = r.expand(id); id != nil {
		if id.IsNull() || strings.TrimSpace(id.Text) == "" {
			r.refuse(id, "%s must be an id, or a map of an id and its settings", key)
			return Block{ID: "?"} // reported once is enough
		}
		if b.ID = strings.TrimSpace(id.Text); key != "model" && key != "judge" && IsPath(b.ID) {
			b.ID = r.file.locate(b.ID, os.Getenv("HOME"))
		}
		if inherited.ID != "" && inherited.ID != b.ID {
			b.Layers, b.Uninherited = nil, inherited.Layers
		}
	}
	if settings := n.Without("id"); settings.Keys != nil {
		b.Layers = append(slices.Clone(b.Layers), r.part(settings))
	}
	return b
}

// IsPath reports whether a plugin is named by its file, and not by its id.
func IsPath(ref string) bool { return strings.HasSuffix(ref, ".wasm") || strings.Contains(ref, "/") }

func (r *launchReader) count(inherited int, parent *document.Node, key string, most int) int {
	n := r.expand(parent.Get(key))
	if n == nil {
		return inherited
	} else if n.IsNull() {
		return 0
	}
	number, _ := document.ParseNumber(strings.TrimSpace(n.Text))
	value, _ := number.Float64() // what is no number is 0
	if value < 1 || value > float64(most) || value != float64(int(value)) {
		r.refuse(n, "%s must be a whole number from 1 to %d", key, most)
	}
	return int(value)
}

func (r *launchReader) name(n *document.Node) string {
	if n.IsNull() {
		return ""
	}
	name := norm.NFC.String(strings.TrimSpace(n.Text)) // one directory, however its accents were typed
	unfit := func(c rune) bool { return c == '/' || c == '\\' || unicode.In(c, unicode.Cc, unicode.Bidi_Control) }
	if name == "" || name[0] == '.' || len(name) > maxName || strings.ContainsFunc(name, unfit) {
		r.refuse(n, "name becomes a directory's, so it must be text of 1 to %d bytes with no slash, no control character and no dot at its start", maxName)
	}
	return name
}

// nameTheRest refuses a name that is given twice, and makes up those that are not
// given. It ignores letter case, as some file systems do.
func (r *launchReader) nameTheRest(requests []Request) {
	taken := map[string]string{}
	for _, req := range requests {
		if first, again := taken[strings.ToLower(req.Name)]; again && req.Name != "" {
			r.errs = append(r.errs, abi.Errorf(abi.BadSettings, "%s: the request at %s is also named %q", req.Where, first, req.Name))
		}
		taken[strings.ToLower(req.Name)] = req.Where
	}
	for i := range requests {
		req := &requests[i]
		if req.Name != "" {
			continue
		}
		plugin := func(b Block) string { return strings.TrimSuffix(filepath.Base(b.ID), ".wasm") }
		base := Hyphenate(plugin(req.Benchmark)+"-"+plugin(req.Harness)+"-"+req.Model.ID, "._", maxName)
		req.Name = base
		for n := 2; taken[req.Name] != "" || req.Name == ""; n++ {
			req.Name = base + "-" + strconv.Itoa(n)
		}
		taken[req.Name] = req.Where
	}
}

// Hyphenate makes a name of at most length bytes from lower-case letters, digits,
// hyphens and the spared marks. It starts and ends with a letter or a digit.
func Hyphenate(text, spared string, length int) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < '0' || c > '9') && !strings.ContainsRune(spared, c)
	})
	name := strings.Join(words, "-")
	return strings.Trim(name[:min(len(name), length)], "-"+spared)
}
