package runner

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/results"
)

// Limits that keep a record short.
const (
	maxAnswer  = 1 << 10
	maxMessage = 2 << 10
	maxNames   = 256 // of rewards, and of flags
)

// conclude returns the trial's record, with this try as its last.
func (y *try) conclude(failure error) *results.Trial {
	r := y.record
	r.Status, r.Score, r.Rewards = results.StatusScored, &y.verdict.Score, y.verdict.Rewards
	if failure != nil {
		r.Status, r.Score, r.Rewards = results.StatusError, nil, map[string]float64{}
		r.Error = &results.Error{
			Code: abi.AsError(failure).Code, Phase: y.failedIn, Message: clip(failure.Error(), maxMessage),
		}
	}
	if len(y.task.Steps) > 1 {
		r.Steps = y.steps
	}
	// More than is kept, so that no secret is cut in two before it is masked.
	start, _ := blob.String(y.answer.Slice(0, 8*maxAnswer))
	r.Answer = clip(start, maxAnswer)
	if y.answer.Len() > maxAnswer {
		y.files.write(results.FileAnswer, y.answer)
	}
	for _, name := range slices.Sorted(maps.Keys(y.slots)) {
		if s := y.slots[name]; s.box != nil && y.job.keeps(r) {
			r.Kept = append(r.Kept, s.box.Handle)
		}
	}
	if s := y.slots[""]; s != nil {
		r.Image = s.spec.Image
	}
	r.Images, r.Tampered = y.images, y.tampered
	if y.files.lost.Load() {
		y.flag(flagFilesLost)
	}
	if y.files.used.Load() {
		r.Dir = y.files.dir
	}
	slices.Sort(y.flags)
	r.Flags = append([]string{}, y.flags...)
	r.Seconds = seconds(time.Since(r.Started))
	r.Started = r.Started.UTC().Truncate(time.Millisecond)
	return r
}

// clip returns the start of s as valid text with no secret.
func clip(s string, length int) string {
	s = secret.Mask(s)
	return strings.ToValidUTF8(s[:min(len(s), length)], "\uFFFD")
}
