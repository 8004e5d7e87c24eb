package machine

import (
	"os"
	"slices"
	"time"
)

// gauge measures one limit on a resource.
type gauge struct {
	resource Resource
	// read returns a size of zero if it cannot tell.
	read func() (free, size int64)
	// disk is set for the gauges of a file system, which not every tenant shares.
	disk string
	// kills, for memory, counts the processes that the kernel has killed for it.
	// Memory may be low for hours and harm nobody, so it is out only when that rises.
	kills func() int64

	size, mostFree int64
	isLow, wasOut  bool
	lowAt          time.Time
	killed         int64
}

// update reads the gauge. While it is low, it is time to see who holds what.
func (g *gauge) update() (low, out bool) {
	free, size := g.read()
	g.size, g.mostFree = size, max(g.mostFree, free)
	g.isLow = size > 0 && free < g.reserve()
	if g.kills == nil {
		return g.isLow, g.isLow
	}
	// A kill frees memory, so it shows just after the gauge was low.
	wasLow := time.Since(g.lowAt) < 5*time.Second
	if g.isLow {
		g.lowAt = time.Now()
	}
	if !g.isLow && !wasLow {
		return false, false
	}
	before := g.killed
	g.killed = g.kills()
	return g.isLow, wasLow && g.killed > before
}

// reserve is the least that is free of a resource that is not low. Writes and forks
// fail somewhat before nothing is left.
func (g *gauge) reserve() int64 {
	switch g.resource {
	case Disk:
		return min(32<<20, g.size/64)
	case Memory:
		return max(g.size/20, min(512<<20, g.size/3))
	}
	return min(max(g.size/50, 8), 64)
}

func (g *gauge) isHoard(held int64) bool {
	return held > g.mostFree/2 && held >= min(minHoard[g.resource], g.size/4)
}

func (g *gauge) concerns(t *Tenant) bool {
	return g.disk == "" || slices.ContainsFunc(t.places, func(p place) bool { return p.disk == g.disk })
}

func isRoot() bool { return os.Geteuid() == 0 }
