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

	"golang.org/x/text/unicode/norm"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config/document"
)

// MaxConcurrency is the schema's limit, which also bounds the flag.
const MaxConcurrency = 100_000

// maxName is the schema's limit, in bytes.
const maxName = 100

// Request is one run of a launch file, with the file's defaults applied.
type Request struct {
	// Name is its directory's, and no other request has it. Where is its place in the file.
	Name, Where                                   string
	Benchmark, Harness, Model, Judge, Environment Block
	// These are zero if the file does not set them.
	Attempts, Concurrency int
	// Together bounds the trials of all the file's requests at once.
	Together int

	// varies are the keys that have several values in the matrix that it comes from.
	varies []string
}

// Block is an id and its settings, weakest first.
type Block struct {
	Choice
	// Uninherited are the layers of the defaults, if those are for another id.
	Uninherited []Layer
}

// ReadLaunch reads a launch file. The error lists every mistake in its shape. Ids
// and settings are checked when they are resolved.
func ReadLaunch(name string) ([]Request, error) {
	file, err := File(name)
	if err != nil {
		return nil, err
	}
	return parseLaunch(file)
}

func parseLaunch(file Layer) (requests []Request, err error) {
	r, schema := &launchReader{file: file}, hostSchema("launch", "")
	compiled, err := schema.compile()
	if err != nil {
		return nil, err
	}
	file.Node = unaliasLaunch(file.Node, schema)
	listed := len(cmp.Or(file.Node.Get("requests"), &document.Node{}).Items)
	var varies []string
	if file.Node, varies, err = expandMatrix(file, schema); err != nil {
		return nil, err
	}
	r.file = file
	outline := r.outline(file.Node, schema)
	for _, p := range Violations(compiled.Validate(outline.Value())) {
		r.explain(p, schema)
	}
	together := count(outline.Get("concurrency"))
	base := Request{Concurrency: together, Together: together}
	base = r.over(base, outline.Get("defaults"), file.Node.Get("defaults"))
	for i, item := range cmp.Or(outline.Get("requests"), &document.Node{}).Items {
		if item.Kind != document.Map {
			continue
		}
		req := r.over(base, item, file.Node.Get("requests").Items[i])
		req.Where = file.Where(item)
		if i >= listed {
			req.varies = varies
		}
		if name := item.Get("name"); !name.IsNull() {
			req.Name = norm.NFC.String(name.Text) // one directory, however its accents were typed
		}
		needID := func(key string, b Block, needed bool) {
			if needed && b.Ref == "" && item.Get(key).Get("id") == nil {
				r.refuse(item, "the request has no %s id, and defaults gives none", key)
			}
		}
		needID("benchmark", req.Benchmark, true)
		needID("harness", req.Harness, true)
		// Settings in the defaults may be meant for other requests' models.
		needID("model", req.Model, !item.Get("model").IsNull())
		needID("judge", req.Judge, !item.Get("judge").IsNull())
		requests = append(requests, req)
	}
	r.nameTheRest(requests)
	// A mistake in a matrix is in many of its requests.
	told := map[string]bool{}
	return requests, errors.Join(slices.DeleteFunc(r.errs, func(err error) bool {
		if err == nil || told[err.Error()] {
			return true
		}
		told[err.Error()] = true
		return false
	})...)
}

// unaliasLaunch returns a launch file with Paddock's own keys.
func unaliasLaunch(file *document.Node, s Schema) *document.Node {
	own := func(n *document.Node, s Schema) *document.Node {
		return renamed(n, Aliases().LaunchKeys, s.Properties())
	}
	file = own(file, s)
	if defaults := file.Get("defaults"); defaults != nil {
		file = with(file, "defaults", own(defaults, s.Property("requests").Items()))
	}
	if requests := file.Get("requests"); requests != nil && requests.Kind == document.List {
		list := &document.Node{Kind: document.List, Line: requests.Line}
		for _, item := range requests.Items {
			list.Items = append(list.Items, own(item, s.Property("requests").Items()))
		}
		file = with(file, "requests", list)
	}
	return file
}

// count returns a whole number, or 0 for a null.
func count(n *document.Node) int {
	number, _ := document.ParseNumber(cmp.Or(n, &document.Node{}).Text)
	value, _ := number.Float64()
	return int(value)
}

type launchReader struct {
	file Layer
	errs []error
}

func (r *launchReader) refuse(n *document.Node, format string, args ...any) {
	r.errs = append(r.errs, abi.Errorf(abi.BadSettings, "%s: %s", r.file.Where(n), fmt.Sprintf(format, args...)))
}

func (r *launchReader) part(n *document.Node) Layer {
	l := r.file
	l.Node = n
	return l
}

// outline returns the part of a value that the schema declares, with its variables expanded and
// its scalars as the schema wants them. That leaves out the settings beside an id.
func (r *launchReader) outline(n *document.Node, s Schema) *document.Node {
	n, _, err := expand(n, os.Getenv)
	if err != nil {
		r.refuse(n, "%v", err)
	}
	out := &document.Node{Kind: n.Kind, Line: n.Line, Text: strings.TrimSpace(n.Text)}
	switch {
	case n.Kind == document.Map:
		if s.Text("additionalProperties") == "false" {
			r.errs = append(r.errs, r.part(n).CheckKeys(s.Properties()...))
		}
		for _, key := range s.Properties() {
			// CheckKeys explains a format better, and $schema is for editors.
			if item := n.Get(key); item != nil && key != "format" && key != "$schema" {
				out.Keys = append(out.Keys, key)
				out.Items = append(out.Items, r.outline(item, s.Property(key)))
			}
		}
	case n.Kind == document.List && s.allows("array"):
		most, _ := strconv.Atoi(s.Text("maxItems"))
		for _, item := range n.Items[:min(len(n.Items), most+1)] { // enough to be refused
			out.Items = append(out.Items, r.outline(item, s.Items()))
		}
	case n.Kind == document.List, n.Kind == document.Null:
	case s.allows("integer"):
		out.Kind = document.Number
	default:
		out.Kind = document.String
	}
	return out
}

// explain words a violation as the schema's x-expected does.
func (r *launchReader) explain(p abi.Problem, s Schema) {
	n, subject := r.file.Node, ""
	for key := range strings.SplitSeq(p.Field, "/") {
		if n.Kind == document.List {
			s, subject = s.Items(), "a request"
		} else {
			s, subject = s.Property(key), key
		}
		n = cmp.Or(n.Child(key), n)
	}
	r.refuse(n, "%s must be %s", subject, cmp.Or(s.Text("x-expected"), s.Text("type")))
}

// over returns a request with what a map sets laid over it. It takes the map's outline, and the map.
func (r *launchReader) over(req Request, outline, whole *document.Node) Request {
	for key, b := range map[string]*Block{
		"benchmark": &req.Benchmark, "harness": &req.Harness, "environment": &req.Environment,
		"model": &req.Model, "judge": &req.Judge,
	} {
		if n := outline.Get(key); n != nil {
			*b = r.block(*b, n, whole.Get(key), key != "model" && key != "judge")
		}
	}
	for key, number := range map[string]*int{"attempts": &req.Attempts, "concurrency": &req.Concurrency} {
		if n := outline.Get(key); n != nil {
			*number = count(n)
		}
	}
	return req
}

// block reads a map with an id among its settings, or an id by itself. A null,
// or an id other than the one inherited, drops what was inherited.
func (r *launchReader) block(inherited Block, outline, whole *document.Node, isPlugin bool) Block {
	if outline.IsNull() {
		return Block{}
	}
	b := inherited
	if id := cmp.Or(outline.Get("id"), outline).Text; id != "" {
		b.Ref = id
		if isPlugin && IsPath(id) {
			b.Ref = r.file.locate(id, os.Getenv("HOME"))
		}
	}
	if inherited.Ref != "" && inherited.Ref != b.Ref {
		b.Layers, b.Uninherited = nil, inherited.Layers
	}
	if settings := whole.Without("id"); settings.Keys != nil {
		b.Layers = append(slices.Clone(b.Layers), r.part(settings))
	}
	return b
}

// IsPath reports whether a plugin is named by its file, and not by its id.
func IsPath(ref string) bool { return strings.HasSuffix(ref, ".wasm") || strings.Contains(ref, "/") }

// nameTheRest refuses a name that is given twice, and makes up those that are not
// given. It ignores letter case, as some file systems do.
func (r *launchReader) nameTheRest(requests []Request) {
	taken := map[string]string{}
	for _, req := range requests {
		if first, again := taken[strings.ToLower(req.Name)]; again && req.Name != "" {
			r.errs = append(r.errs,
				abi.Errorf(abi.BadSettings, "%s: the request at %s is also named %q", req.Where, first, req.Name))
		}
		if len(req.Name) > maxName { // the schema counts characters
			r.errs = append(r.errs,
				abi.Errorf(abi.BadSettings, "%s: a name can have at most %d bytes", req.Where, maxName))
		}
		taken[strings.ToLower(req.Name)] = req.Where
	}
	for i := range requests {
		req := &requests[i]
		if req.Name != "" {
			continue
		}
		plugin := func(b Block) string { return strings.TrimSuffix(filepath.Base(b.Ref), ".wasm") }
		base := plugin(req.Benchmark) + "-" + plugin(req.Harness) + "-" + req.Model.Ref
		for _, key := range req.varies {
			base += "-" + map[string]string{
				"environment": plugin(req.Environment), "judge": req.Judge.Ref, "attempts": strconv.Itoa(req.Attempts),
			}[key]
		}
		base = text.Hyphenate(base, "._", maxName)
		req.Name = base
		for n := 2; taken[req.Name] != "" || req.Name == ""; n++ {
			req.Name = base + "-" + strconv.Itoa(n)
		}
		taken[req.Name] = req.Where
	}
}
