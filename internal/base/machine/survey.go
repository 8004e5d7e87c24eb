package machine

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/base/wait"
)

// Resource is something that a machine can run out of.
type Resource string

// The resources that are watched.
const (
	Disk      Resource = "disk space"
	Inodes    Resource = "inodes"
	Memory    Resource = "memory"
	Processes Resource = "processes"
)

// A tenant has hoarded a resource if it holds more than half of the most that was
// ever free. On a machine that was nearly full to begin with that is little, so it
// must also hold this much, or a quarter of all there is.
var minHoard = map[Resource]int64{Disk: 1 << 30, Inodes: 100_000, Memory: 1 << 30, Processes: 1024}

// survey reads the gauges, and notes in each tenant what it lacked and hoarded.
type survey struct {
	proc procfs

	mu      sync.Mutex
	tenants map[*Tenant]bool
	gauges  []*gauge // nil until the first tenant comes
	disks   map[string]bool
	taken   time.Time
	// short is since when something has been out, or zero.
	short time.Time
	// used is the last census. Another is not taken before nextCensus, which keeps
	// their cost to a twentieth of the time.
	used       map[*Tenant]usage
	nextCensus time.Time
}

func newSurvey(root string) *survey {
	return &survey{proc: procfs(root), tenants: map[*Tenant]bool{}, disks: map[string]bool{}}
}

func (s *survey) add(t *Tenant, f Footprint) {
	p := place{f, topOfFileSystem(f.Dir)}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := len(s.gauges)
	if s.gauges == nil {
		s.gauges = s.proc.gauges()
	}
	if p.disk != "" && !s.disks[p.disk] {
		s.disks[p.disk] = true
		s.gauges = append(s.gauges, diskGauges(p.disk)...)
	}
	for _, g := range s.gauges[known:] {
		g.update() // to know what was free before the tenant came
	}
	s.tenants[t] = true
	t.places = append(t.places, p)
}

func (s *survey) remove(t *Tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tenants, t)
}

// forget drops what was measured, so that the next watch begins afresh.
func (s *survey) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gauges, s.disks, s.short = nil, map[string]bool{}, time.Time{}
}

// Check looks for a shortage now, unless that has just been done. The end of a
// command is a good time, since the next may clear up.
func Check() { watched.take(10 * time.Millisecond) }

// take reads the gauges, unless they were read less than maxAge ago.
func (s *survey) take(maxAge time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.taken) >= maxAge {
		s.read()
	}
}

// read needs s.mu.
func (s *survey) read() {
	s.taken = time.Now()
	anyOut := false
	for _, g := range s.gauges {
		low, out := g.update()
		anyOut = anyOut || out
		if low {
			s.census(out && !g.wasOut)
		}
		g.wasOut = out
		if low || out {
			s.note(g, out)
		}
	}
	if !anyOut {
		s.short = time.Time{}
	} else if s.short.IsZero() {
		s.short = s.taken
	}
}

// note tells the tenants that share a gauge what it and the last census show.
func (s *survey) note(g *gauge, out bool) {
	for t := range s.tenants {
		if !g.concerns(t) {
			continue
		}
		if g.isHoard(s.used[t].of[g.resource]) {
			if t.hoarded == nil {
				t.hoarded = map[Resource]bool{}
			}
			t.hoarded[g.resource] = true
		}
		if out && !t.hoarded[t.lacked] {
			t.lacked = g.resource
		}
		if out && t.hoarded[g.resource] && t.Evict != nil {
			t.Evict(g.resource)
		}
	}
}

// census measures every tenant, if it is time to or that is urgent. It needs s.mu.
func (s *survey) census(urgent bool) {
	began := time.Now()
	if began.Before(s.nextCensus) && !urgent {
		return
	}
	s.used = s.proc.census(s.tenants)
	for _, g := range s.gauges {
		if g.disk == "" || !g.isLow {
			continue
		}
		for t := range s.tenants {
			bytes, inodes := t.measure(g.disk)
			s.used[t].of[Disk], s.used[t].of[Inodes] = bytes, inodes
		}
	}
	s.nextCensus = began.Add(20 * time.Since(began))
}

func (s *survey) shortage(t *Tenant) (Resource, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.tenants[t] {
		return "", false
	}
	if t.lacked != "" {
		s.nextCensus = time.Time{} // this is the last chance to measure it
	}
	s.read()
	return t.lacked, t.hoarded[t.lacked]
}

// hog returns the tenant that has most of the threads that want to run, if one has.
func (s *survey) hog() *Tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.census(false)
	running, _ := s.proc.load()
	for t, used := range s.used {
		if used.running > max(running/2, int64(runtime.NumCPU())) {
			return t
		}
	}
	return nil
}

// maxShortage is how long a shortage is waited out. Whoever caused it is usually
// about to be graded, and its sandbox destroyed.
const maxShortage = 2 * time.Minute

// AwaitRoom waits while the machine is out of something, unless it has been for long.
func AwaitRoom(ctx context.Context) {
	for watched.isShort() && wait.Sleep(ctx, tick) {
		Check()
	}
}

func (s *survey) isShort() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.short.IsZero() && time.Since(s.short) < maxShortage
}
