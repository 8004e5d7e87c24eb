package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/text"
)

// Differences lists, one a line, why trials of another run and its tasks could
// not stand beside these. It does not compare shards.
func (r *Records) Differences(other Run, tasks []Task) (lines []string) {
	for _, name := range keysOf(r.Run.Identity, other.Identity) {
		was, is := r.Run.Identity[name], other.Identity[name]
		switch {
		case holdsVariables(name):
			lines = append(lines, variableDifferences(name, decodeVariables(was), decodeVariables(is))...)
		case !sameSetting(canonical(was), canonical(is)):
			lines = append(lines,
				fmt.Sprintf("%s was %s, and is now %s", name, show(canonical(was)), show(canonical(is))))
		}
	}
	var changed []string
	for _, task := range tasks {
		if i, ok := r.tasks[task.ID]; ok && r.Tasks[i].Digest != task.Digest {
			changed = append(changed, task.ID)
		}
	}
	if changed != nil {
		lines = append(lines, "the content of these tasks differs: "+text.Abridge(changed))
	}
	return lines
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// variableDifferences shows no value.
func variableDifferences(setting string, before, after map[string]string) (lines []string) {
	for _, name := range keysOf(before, after) {
		was, wasSet := before[name]
		is, isSet := after[name]
		switch {
		case !wasSet:
			lines = append(lines, setting+"."+name+" was unset, and is now set")
		case !isSet:
			lines = append(lines, setting+"."+name+" was set, and is now unset")
		case !sameVariable(was, is):
			lines = append(lines, setting+"."+name+" has another value")
		}
	}
	return lines
}

// sameSetting overlooks credentials, which are no part of a run's identity, though
// only one of the two runs may have masked them.
func sameSetting(a, b any) bool {
	switch x := a.(type) {
	case string:
		y, ok := b.(string)
		return ok && (x == secret.Masked || y == secret.Masked || secret.Mask(x) == secret.Mask(y))
	case []any:
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, sameSetting)
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && maps.EqualFunc(x, y, sameSetting)
	}
	return a == b
}

// Setting returns a part of the run's identity as it is shown. Of variables, that is their names.
func (run *Run) Setting(name string) string {
	if holdsVariables(name) {
		return strings.Join(slices.Sorted(maps.Keys(decodeVariables(run.Identity[name]))), ", ")
	}
	return string(run.Identity[name])
}

func canonical(raw json.RawMessage) (value any) {
	_ = json.Unmarshal(raw, &value) // what is absent stays nil
	return value
}

func show(value any) string {
	if value == nil {
		return "unset"
	}
	text, _ := json.Marshal(value) // it came from JSON
	return fmt.Sprintf("%.200s", text)
}

// changes is like [Records.Differences], and compares shards too.
func (r *Records) changes(run Run, tasks []Task) []string {
	lines := r.Differences(run, tasks)
	if run.Shard != r.Run.Shard {
		lines = append(lines, fmt.Sprintf("the shard was %s, and is now %s", r.Run.Shard, run.Shard))
	}
	if was, is := r.Run.Source.describe(), run.Source.describe(); was != is {
		lines = append(lines, fmt.Sprintf("it was %s, and is now %s", was, is))
	}
	return lines
}

func (s *Source) describe() string {
	if s == nil {
		return "a run of an agent"
	}
	return "a regrading of the run " + s.ID
}

// isBlank reports whether a run was begun and has no record, as when its model's
// name was mistyped. Another may then take its place.
func (r *Records) isBlank() bool { return r.Run.ID != "" && r.end == 0 }

// CheckResume refuses to go on with a run whose results would differ.
func (r *Records) CheckResume(run Run, tasks []Task) error {
	lines := r.changes(run, tasks)
	if lines == nil || r.isBlank() {
		return nil
	}
	dir := cmp.Or(r.Path, ".")
	if revised := r.Run.revisedIn(run); revised != nil {
		return abi.Errorf(abi.BadSettings,
			"%s cannot be resumed, since these plugins no longer give the results that they gave it:\n  %s\n"+
				"It is unchanged, and \"paddock report\" and \"paddock compare\" still read it. "+
				"Choose another --out, or finish it with what began it (Paddock %s)", dir,
			strings.Join(revised, "\n  "),
			r.Run.Paddock)
	}
	return abi.Errorf(abi.BadSettings,
		"%s holds a different run, and results are never mixed:\n  %s\nRestore what it had, or choose another --out",
		dir, strings.Join(lines, "\n  "))
}

// revisedIn lists the run's plugins that have another results_version in a later run.
func (run *Run) revisedIn(later Run) (lines []string) {
	add := func(kind abi.Kind, was, is *Plugin) {
		if was != nil && is != nil && was.ID == is.ID && was.ResultsVersion != is.ResultsVersion {
			lines = append(lines, fmt.Sprintf("%s %s: its results_version was %d, and is now %d",
				kind, is.ID, was.ResultsVersion, is.ResultsVersion))
		}
	}
	add(abi.Benchmark, &run.Benchmark, &later.Benchmark)
	add(abi.Harness, &run.Harness, &later.Harness)
	add(abi.Environment, run.Environment, later.Environment)
	return lines
}
