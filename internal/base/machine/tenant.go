package machine

import (
	"sync/atomic"
	"time"
)

// Footprint says where a sandbox is on this machine. Any part may be empty.
type Footprint struct {
	// Dir holds its files.
	Dir string
	// Its processes descend from one that has Variable, as NAME=VALUE, or whose
	// control group has Cgroup in its name.
	Variable, Cgroup string
}

// Tenant is one trial's sandboxes. The zero Tenant has none, and shares no
// shortage with the machine.
type Tenant struct {
	// Evict, if set, is called when the machine is out of something that the tenant
	// has taken most of. It must not block.
	Evict func(Resource)

	caused atomic.Int64 // the starvation that was its own doing

	// These are guarded by the survey's lock.
	places  []place
	lacked  Resource
	hoarded map[Resource]bool
}

// place is a footprint, with the top of the file system that its Dir is on.
type place struct {
	Footprint
	disk string
}

// Add notes a sandbox. After it, the caller must call Close.
func (t *Tenant) Add(f Footprint) {
	if f != (Footprint{}) {
		watched.add(t, f)
	}
}

// Close ends the watch on the tenant.
func (t *Tenant) Close() { watched.remove(t) }

// Now is a clock that stands still while the machine is suspended, and slows
// while it is starved by anyone but the tenant.
func (t *Tenant) Now() time.Time {
	now := fair.now()
	return now.Add(time.Duration(t.caused.Load()))
}

// Shortage names a resource that the machine has run out of since the tenant
// came, if any, and says whether the tenant had taken most of it.
func (t *Tenant) Shortage() (lacked Resource, own bool) { return watched.shortage(t) }
