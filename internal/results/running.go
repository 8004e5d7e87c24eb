package results

import (
	"bytes"
	"encoding/json"
	"os"
	"time"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// fileRunning lists the trials under way. It means nothing unless a process holds the directory's lock.
const fileRunning = ".running.json"

// Running is a trial under way.
type Running struct {
	TaskID  string    `json:"task_id"`
	Attempt int       `json:"attempt"`
	Phase   string    `json:"phase"`
	Started time.Time `json:"started"`
	// Usage is by phase, so far.
	Usage map[string]Usage `json:"usage,omitempty"`
	Dir   string           `json:"dir"`
}

// Announce tells readers of the directory which trials are under way. Only one goroutine may call it.
// A failure costs them only that news, so it is passed over.
func (d *Dir) Announce(trials []Running) {
	text, _ := json.Marshal(secret.MaskValue(trials)) // they are plain data
	if bytes.Equal(text, d.announced) {
		return
	}
	draft := d.join(fileRunning + ".new")
	if os.WriteFile(draft, text, 0o644) == nil && os.Rename(draft, d.join(fileRunning)) == nil {
		d.announced = text
	} else {
		_ = os.Remove(draft)
	}
}

// Running returns the trials that are under way now, but for those whose record has been read already.
func (r *Records) Running() (trials []Running) {
	text, err := os.ReadFile(r.join(fileRunning))
	if err != nil || !disk.IsLocked(r.join(fileLock)) || json.Unmarshal(text, &trials) != nil {
		return nil
	}
	live := trials[:0]
	for _, t := range trials {
		_, planned := r.key(t.TaskID, t.Attempt)
		// The list is a moment behind the records.
		if last, _ := r.Standing(t.TaskID, t.Attempt); planned && (last == nil || last.Ended().Before(t.Started)) {
			live = append(live, t)
		}
	}
	return live
}
