package results

import (
	"bytes"
	"encoding/json"
	"os"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// extend adds tasks and attempts to the plan. Nothing ever leaves it.
func (d *Dir) extend(tasks []Task) error {
	changed := false
	for _, task := range tasks {
		changed = d.include(task) || changed
	}
	if !changed {
		return nil
	}
	return d.writePlan()
}

// include reports whether it has changed the plan in memory.
func (d *Dir) include(task Task) (changed bool) {
	task.Metadata = secret.MaskValue(task.Metadata)
	i, ok := d.tasks[task.ID]
	if !ok && task.Attempts > 0 {
		d.tasks[task.ID], d.Tasks = len(d.Tasks), append(d.Tasks, task)
		return true
	}
	if ok && task.Attempts > d.Tasks[i].Attempts {
		d.Tasks[i].Attempts, changed = task.Attempts, true
	}
	if ok && task.Metadata != nil && d.Tasks[i].Metadata == nil {
		d.Tasks[i].Metadata, changed = task.Metadata, true
	}
	return changed
}

func (d *Dir) writePlan() error {
	var plan bytes.Buffer
	encoder := json.NewEncoder(&plan)
	for _, task := range d.Tasks {
		if err := encoder.Encode(task); err != nil {
			return err
		}
	}
	return disk.WriteFile(d.join(FileTasks), plan.Bytes(), 0o644)
}

// AddAttempt plans one more at a task, and returns its number. The task gets another line in the plan's file, until
// Close writes that anew.
func (d *Dir) AddAttempt(task Task) (attempt int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.plan == nil {
		if err := d.writePlan(); err != nil { // a kill may have torn its last line
			return 0, err
		}
		if d.plan, err = os.OpenFile(d.join(FileTasks), os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return 0, err
		}
	}
	before, _ := d.Task(task.ID)
	task.Attempts = before.Attempts + 1
	d.include(task)
	err = json.NewEncoder(d.plan).Encode(d.Tasks[d.tasks[task.ID]])
	d.failLocked(err)
	return task.Attempts, err
}
