// Package bench measures Paddock beside its floor, the same work with no runner,
// in one run. Each benchmark does its own repeating: run with -benchtime 1x.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// median times f n times.
func median(n int, f func()) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		f()
		times[i] = time.Since(began)
	}
	return middle(times)
}

func middle(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// report gives a time, that of what it is compared with, and their ratio.
func report(b *testing.B, ours time.Duration, other string, theirs time.Duration) {
	reportTime(b, "ms", ours)
	reportTime(b, other+"-ms", theirs)
	b.ReportMetric(ours.Seconds()/theirs.Seconds(), "x-"+other)
}

func reportTime(b *testing.B, unit string, d time.Duration) {
	b.ReportMetric(0, "ns/op") // the loop is not what is measured
	b.ReportMetric(d.Seconds()*1000, unit)
}

// cost is what one process took.
type cost struct {
	time   time.Duration
	peakMB float64
	stdout string
}

// measure runs a command, which must succeed.
func measure(b *testing.B, cmd *exec.Cmd) cost {
	b.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	began := time.Now()
	paddocktest.Must(b, cmd.Start())
	ended, peak := make(chan struct{}), make(chan float64)
	go func() { peak <- watchPeak(cmd.Process.Pid, ended) }()
	err := cmd.Wait()
	took := time.Since(began)
	close(ended)
	if err != nil {
		b.Fatalf("%v: %v\n%s", cmd.Args, err, stderr.String())
	}
	return cost{took, <-peak, stdout.String()}
}

// watchPeak returns a process's peak resident memory in MB, on Linux. The figure
// that wait gives would be no lower than this process's own.
func watchPeak(pid int, ended <-chan struct{}) (peak float64) {
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		if _, err := fmt.Sscan(rest, &kib); err == nil {
			peak = kib * 1024 / 1e6
		}
		select {
		case <-ended:
			return peak
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// paddock measures the built command.
func paddock(b *testing.B, h *paddocktest.Home, args ...string) cost {
	b.Helper()
	return measure(b, h.Command(args...))
}
