package machine

import (
	"os"
	"strings"
)

// usage is what one tenant holds.
type usage struct {
	of      map[Resource]int64
	running int64 // threads that want to run
}

// status is what /proc says of a process or a thread.
type status struct {
	parent         string
	running        bool
	threads, bytes int64
}

func (p procfs) status(dir ...string) status {
	text := p.text(append(dir, "stat")...)
	// The fields follow the program's name, which may hold anything.
	words := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(words) < 22 {
		return status{}
	}
	return status{
		parent: words[1], running: words[0] == "R",
		threads: number(words[17]), bytes: number(words[21]) * int64(os.Getpagesize()),
	}
}

func (p procfs) countRunning(pid string, s status) (running int64) {
	if s.threads <= 1 && s.running {
		return 1
	}
	if s.threads <= 1 {
		return 0
	}
	for _, thread := range p.pids("proc", pid, "task") {
		if p.status("proc", pid, "task", thread).running {
			running++
		}
	}
	return running
}

// owners finds the tenant that a process belongs to.
type owners struct {
	proc                 procfs
	byVariable, byCgroup map[string]*Tenant
	processes            map[string]status
	found                map[string]*Tenant
}

func (o *owners) of(pid string) *Tenant {
	s, exists := o.processes[pid]
	t, known := o.found[pid]
	if known || !exists {
		return t
	}
	o.found[pid] = nil // ids that were reused during the listing could make a circle
	if t = o.of(s.parent); t == nil {
		t = o.marked(pid)
	}
	o.found[pid] = t
	return t
}

func (o *owners) marked(pid string) *Tenant {
	for pair := range strings.SplitSeq(o.proc.text("proc", pid, "environ"), "\x00") {
		if t := o.byVariable[pair]; t != nil && pair != "" {
			return t
		}
	}
	groups := o.proc.text("proc", pid, "cgroup")
	for name, t := range o.byCgroup {
		if name != "" && strings.Contains(groups, name) {
			return t
		}
	}
	return nil
}

// census adds up each tenant's processes.
func (p procfs) census(tenants map[*Tenant]bool) map[*Tenant]usage {
	used := map[*Tenant]usage{}
	if len(tenants) == 0 {
		return used
	}
	o := owners{p, map[string]*Tenant{}, map[string]*Tenant{}, map[string]status{}, map[string]*Tenant{}}
	for t := range tenants {
		used[t] = usage{of: map[Resource]int64{}}
		for _, place := range t.places {
			o.byVariable[place.Variable], o.byCgroup[place.Cgroup] = t, t
		}
	}
	for _, pid := range p.pids("proc") {
		o.processes[pid] = p.status("proc", pid)
	}
	for pid, s := range o.processes {
		if t := o.of(pid); t != nil {
			u := used[t]
			u.of[Processes] += s.threads
			u.of[Memory] += s.bytes
			u.running += p.countRunning(pid, s)
			used[t] = u
		}
	}
	return used
}
