package store

import "github.com/paddock-run/paddock/internal/secret"

// masked returns a copy with no secret, but in the fields by which a trial and its
// files are found: a password that is also a task's id must not lose that task.
func (t *Trial) masked() *Trial {
	m := secret.MaskValue(t)
	if m != t {
		m.TaskID, m.Status, m.Dir = t.TaskID, t.Status, t.Dir
	}
	return m
}
