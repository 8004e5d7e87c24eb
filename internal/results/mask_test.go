package results

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/internal/base/secret"
)

func TestMaskingLeavesARecordsIDAndSyntaxAlone(t *testing.T) {
	const id, key = "postgres-1", "a-planted-key"
	for _, value := range []string{"postgres", `"score":`, key} {
		secret.Register(value)
		defer secret.Forget(value)
	}
	path := t.TempDir()
	d, err := Open(path, Run{}, []Task{{ID: id, Digest: "1", Attempts: 2}})
	check(t, err)
	scored, rewards := scoredTrial(id, 1), map[string]float64{key: 1}
	scored.Answer, scored.Image, scored.Flags, scored.Kept = key, key, []string{key}, []string{key}
	scored.Rewards, scored.Steps = rewards, []Step{{Name: key, Rewards: rewards}}
	check(t, d.Append(scored))
	check(t, d.Append(&Trial{TaskID: id, Attempt: 2, Status: StatusError, Error: &Error{Code: key, Message: key}}))
	check(t, d.Close(nil))

	records, err := Read(path)
	check(t, err)
	log, err := os.ReadFile(filepath.Join(path, FileTrials))
	check(t, err)
	if !records.IsScored(id, 1) || records.Damaged > 0 || strings.Contains(string(log), key) {
		t.Errorf("got %s", log)
	}
}

func TestARunAndItsSummaryHoldNoSecretAndStillResume(t *testing.T) {
	const key, provider = "a-planted-key", "provider-42"
	for _, value := range []string{key, provider} {
		secret.Register(value)
		defer secret.Forget(value)
	}
	run := Run{
		Environment: &Plugin{ID: provider, Params: []byte(`{"note":"` + key + `"}`)},
		Models:      map[string]string{"agent": key},
		Identity:    map[string]json.RawMessage{"model.params.user": []byte(`["of ` + key + `"]`)},
	}
	path, tasks := t.TempDir(), []Task{{ID: "a", Digest: "1", Attempts: 1}}
	d, err := Open(path, run, tasks)
	check(t, err)
	check(t, d.Append(scoredTrial("a", 1)))
	check(t, d.Close(map[string]string{"leaked": key}))
	for _, name := range []string{FileRun, FileSummary} {
		if text, err := os.ReadFile(filepath.Join(path, name)); err != nil || strings.Contains(string(text), key) {
			t.Errorf("%s has %s, %v", name, text, err)
		}
	}
	records, err := Read(path)
	check(t, err)
	check(t, records.CheckResume(run, tasks))
	if got := records.Run.Environment.ID; got != provider {
		t.Errorf("the Environment became %s", got)
	}
}
