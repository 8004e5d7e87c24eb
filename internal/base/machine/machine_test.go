package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLostTimeDoesNotCount(t *testing.T) {
	const limit = 5 * time.Second
	beat := func(c *clock, d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); c.advance() {
			time.Sleep(100 * time.Millisecond)
		}
	}
	for name, c := range map[string]struct {
		befall func(*clock)
		want   time.Duration
	}{
		"nothing": {func(*clock) {}, limit},
		"a suspension of 8 s": {
			func(c *clock) { beat(c, 2*time.Second); time.Sleep(8 * time.Second) }, limit + 8*time.Second,
		},
		"a sixteenth of core": {func(c *clock) { c.starve(15.0/16, nil) }, 16 * limit},
	} {
		synctest.Test(t, func(t *testing.T) {
			var fair clock
			fair.start()
			began := time.Now()
			due, stop := fair.after(limit)
			defer stop()
			c.befall(&fair)
			for !isClosed(due) {
				beat(&fair, time.Millisecond)
			}
			if took := time.Since(began); took < c.want || took > c.want+time.Second {
				t.Errorf("after %s, the limit came in %v, want %v", name, took, c.want)
			}
		})
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestAHogIsChargedForTheStarvationThatItCauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fair clock
		var hog Tenant
		fair.start()
		fair.starve(0.75, &hog)
		time.Sleep(400 * time.Millisecond)
		if lost := fair.advance(); lost != 300*time.Millisecond || time.Duration(hog.caused.Load()) != lost {
			t.Errorf("%v was lost, and the hog caused %v", lost, time.Duration(hog.caused.Load()))
		}
	})
}

// fakeRoot is a directory with a proc and a sys.
type fakeRoot struct {
	*testing.T
	dir string
}

func (r fakeRoot) write(name, content string) {
	r.Helper()
	name = filepath.Join(r.dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		r.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		r.Fatal(err)
	}
}

func (r fakeRoot) process(pid, parent, threads int, bytes int, variable, cgroup string) {
	r.Helper()
	dir, zeros := fmt.Sprint("proc/", pid), strings.Repeat("0 ", 15)
	r.write(dir+"/stat",
		fmt.Sprintf("%d (a) b) S %d %s%d 0 0 0 %d 0", pid, parent, zeros, threads, bytes/os.Getpagesize()))
	r.write(dir+"/environ", "A=b\x00"+variable+"\x00")
	r.write(dir+"/cgroup", "0::/"+cgroup)
}

func wantShortage(t *testing.T, s *survey, name string, tenant *Tenant, resource Resource, own bool) {
	t.Helper()
	if got, gotOwn := s.shortage(tenant); got != resource || gotOwn != own {
		t.Errorf("%s lacks %q, by its own doing: %v; want %q, %v", name, got, gotOwn, resource, own)
	}
}

func TestWhoRanOutOfProcesses(t *testing.T) {
	root := fakeRoot{t, t.TempDir()}
	root.write("proc/self/cgroup", "0::/user/job\n")
	root.write("sys/fs/cgroup/user/pids.max", "1000\n")
	root.write("sys/fs/cgroup/user/pids.current", "100\n")
	s := newSurvey(root.dir)
	var evicted Resource
	forker, neighbour, latecomer := &Tenant{Evict: func(r Resource) { evicted = r }}, &Tenant{}, &Tenant{}
	s.add(forker, Footprint{Variable: "TAG=a"})
	s.add(neighbour, Footprint{Variable: "TAG=b"})
	root.process(10, 1, 1, 0, "TAG=a", "")
	root.process(20, 1, 5, 0, "TAG=b", "")
	wantShortage(t, s, "the forker, at first,", forker, "", false)

	root.process(11, 10, 890, 0, "TAG=b", "") // it cannot pass for its neighbour
	root.write("sys/fs/cgroup/user/pids.current", "996\n")
	wantShortage(t, s, "the forker", forker, Processes, true)
	if evicted != Processes || !s.isShort() {
		t.Errorf("the forker was evicted for %q, and the machine is short: %v", evicted, s.isShort())
	}

	s.remove(forker)
	root.write("sys/fs/cgroup/user/pids.current", "100\n")
	s.add(latecomer, Footprint{Variable: "TAG=c"})
	wantShortage(t, s, "the neighbour", neighbour, Processes, false)
	wantShortage(t, s, "the latecomer", latecomer, "", false)
	if s.isShort() {
		t.Error("the machine is still short")
	}
}

func TestMemoryIsOutOnlyOnceSomethingIsKilled(t *testing.T) {
	root := fakeRoot{t, t.TempDir()}
	memory := func(freeMiB, kills int) {
		root.write("proc/meminfo", fmt.Sprintf("MemTotal:  %d kB\nMemAvailable:   %d kB\n", 8<<20, freeMiB<<10))
		root.write("proc/vmstat", fmt.Sprintf("pgfault 9\noom_kill %d\n", kills))
	}
	memory(7000, 3)
	s := newSurvey(root.dir)
	hoarder, neighbour := &Tenant{}, &Tenant{}
	s.add(hoarder, Footprint{Cgroup: "abc"})
	s.add(neighbour, Footprint{Cgroup: "def"})
	memory(7000, 4) // for some container's own limit
	wantShortage(t, s, "with memory to spare, the neighbour", neighbour, "", false)

	root.process(10, 1, 1, 6<<30, "", "docker-abc.scope")
	memory(100, 4)
	wantShortage(t, s, "before any kill, the neighbour", neighbour, "", false)

	root.process(10, 1, 1, 0, "", "docker-abc.scope")
	memory(7000, 5)
	wantShortage(t, s, "the hoarder", hoarder, Memory, true)
	wantShortage(t, s, "the neighbour", neighbour, Memory, false)
}
