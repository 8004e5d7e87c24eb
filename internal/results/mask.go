package results

import (
	"maps"

	"github.com/paddock-run/paddock/internal/base/secret"
)

// masked returns a copy with no secret, but in the fields by which a trial and its
// files are found: a password that is also a task's id must not lose that task.
func (t *Trial) masked() *Trial {
	m := secret.MaskValue(t)
	if m != t {
		m.TaskID, m.Status, m.Dir = t.TaskID, t.Status, t.Dir
	}
	return m
}

// masked returns the run with no secret, but in the names by which it is resumed.
func (run Run) masked() Run {
	m := secret.MaskValue(run)
	m.ID, m.Benchmark.ID, m.Harness.ID = run.ID, run.Benchmark.ID, run.Harness.ID
	if m.Environment != run.Environment {
		m.Environment.ID = run.Environment.ID
	}
	m.Identity = maps.Clone(run.Identity)
	for name, value := range m.Identity {
		m.Identity[name] = secret.MaskValue(value)
	}
	return m
}
