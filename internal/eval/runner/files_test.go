package runner

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/internal/results"
)

// A trajectory is written while the verifier's log is, and either may be the first file of its trial.
func TestFirstFilesWrittenAtOnce(t *testing.T) {
	run := &results.Dir{Records: &results.Records{Path: t.TempDir()}}
	for trial := range 500 {
		f := &files{run: run, dir: "trials/" + strconv.Itoa(trial)}
		failures := make([]error, 4)
		var writers sync.WaitGroup
		for i := range failures {
			writers.Go(func() { failures[i] = f.put(strconv.Itoa(i), strings.NewReader("text")) })
		}
		writers.Wait()
		if err := errors.Join(failures...); err != nil {
			t.Fatal(err)
		}
	}
}
