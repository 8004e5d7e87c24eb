package machine

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// procfs is the directory that holds proc and sys. What is missing there reads as
// empty, or as zero.
type procfs string

func (p procfs) path(name ...string) string { return filepath.Join(string(p), filepath.Join(name...)) }

func (p procfs) text(name ...string) string {
	content, _ := os.ReadFile(p.path(name...))
	return string(content)
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

// field returns the number after a key, in a file of such lines.
func field(text, key string) int64 {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, key+" "); ok {
			return number(strings.TrimSuffix(rest, "kB\n"))
		}
	}
	return 0
}

// load counts the threads that want to run, and all that there are.
func (p procfs) load() (running, threads int64) {
	words := strings.Fields(p.text("proc/loadavg"))
	if len(words) < 4 {
		return 0, 0
	}
	before, after, _ := strings.Cut(words[3], "/")
	return number(before), number(after)
}

// pids lists the processes, or with a process's "task" directory, its threads.
func (p procfs) pids(dir ...string) (pids []string) {
	entries, _ := os.ReadDir(p.path(dir...))
	for _, entry := range entries {
		if number(entry.Name()) > 0 {
			pids = append(pids, entry.Name())
		}
	}
	return pids
}

// gauges returns those of the machine, the user and the host's control groups.
func (p procfs) gauges() []*gauge {
	maxThreads := min(number(p.text("proc/sys/kernel/pid_max")), number(p.text("proc/sys/kernel/threads-max")))
	gauges := []*gauge{
		{resource: Processes, read: func() (free, size int64) {
			_, threads := p.load()
			return maxThreads - threads, maxThreads
		}},
		{
			resource: Memory,
			read: func() (free, size int64) {
				info := p.text("proc/meminfo")
				return field(info, "MemAvailable:") << 10, field(info, "MemTotal:") << 10
			},
			kills: func() int64 { return field(p.text("proc/vmstat"), "oom_kill") },
		},
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil && limit.Cur < uint64(maxThreads) && !isRoot() {
		gauges = append(gauges, p.userGauge(int64(limit.Cur)))
	}
	return append(gauges, p.cgroupGauges()...)
}

// userGauge counts the user's threads, which the limit on processes is about.
func (p procfs) userGauge(limit int64) *gauge {
	return &gauge{resource: Processes, read: func() (free, size int64) {
		if _, all := p.load(); all < limit*3/4 {
			return limit - all, limit
		}
		free = limit
		for _, pid := range p.pids("proc") {
			var info unix.Stat_t
			if unix.Stat(p.path("proc", pid, "task"), &info) == nil && int(info.Uid) == os.Getuid() {
				free -= int64(info.Nlink) - 2
			}
		}
		return free, limit
	}}
}

// memoryFiles name a control group's limit, what of memory.stat cannot be
// reclaimed, and where kills are counted, in each version of control groups.
var memoryFiles = []struct{ limit, held, events string }{
	{"memory.max", "anon", "memory.events"},
	{"memory.limit_in_bytes", "total_rss", "memory.oom_control"},
}

// cgroupGauges are for the limits on the host's control groups and their parents,
// such as those of a login session, a cluster's job or a pod.
func (p procfs) cgroupGauges() (gauges []*gauge) {
	for line := range strings.Lines(p.text("proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) != 3 || !filepath.IsAbs(parts[2]) {
			continue
		}
		for group := parts[2]; ; group = filepath.Dir(group) {
			gauges = append(gauges, p.groupGauges(filepath.Join("sys/fs/cgroup", parts[1], group))...)
			if group == "/" {
				break
			}
		}
	}
	return gauges
}

func (p procfs) groupGauges(dir string) (gauges []*gauge) {
	if limit := number(p.text(dir, "pids.max")); limit > 0 {
		gauges = append(gauges, &gauge{resource: Processes, read: func() (free, size int64) {
			return limit - number(p.text(dir, "pids.current")), limit
		}})
	}
	for _, files := range memoryFiles {
		const unlimited = 1 << 60
		if limit := number(p.text(dir, files.limit)); limit > 0 && limit < unlimited {
			gauges = append(gauges, &gauge{
				resource: Memory,
				read: func() (free, size int64) {
					return limit - field(p.text(dir, "memory.stat"), files.held), limit
				},
				kills: func() int64 { return field(p.text(dir, files.events), "oom_kill") },
			})
		}
	}
	return gauges
}
