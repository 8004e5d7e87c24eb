package paddockd

import (
	"slices"
	"strconv"
	"strings"
)

// mount is a line of /proc/self/mountinfo.
type mount struct {
	device, source, system string
	writable               bool
	// own says that it can be written and ends with the sandbox. What is on any other outlives that, or is shared,
	// so it must not be put back.
	own bool
}

// parseMounts returns the mount that is in sight at each point.
func parseMounts(table string) map[string]mount {
	mounts := map[string]mount{}
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		if fields := strings.Fields(before); len(fields) > 5 {
			mounts[unescape(fields[4])] = mount{
				device: fields[2], source: unescape(fields[3]), system: firstWord(after),
				writable: slices.Contains(strings.Split(fields[5], ","), "rw"),
			}
		}
	}
	root, known := mounts["/"]
	if !known {
		return nil
	}
	for point, m := range mounts {
		isPartOfRoot := m.device == root.device && holds(root.source, m.source)
		m.own = m.writable && (isPartOfRoot || m.system == "tmpfs" && m.source == "/" || isPrivateVolume(m.source))
		mounts[point] = m
	}
	return mounts
}

// isPrivateVolume reports whether a mount's source is a volume that Docker or Kubernetes made for one container.
func isPrivateVolume(source string) bool {
	_, rest, _ := strings.Cut(source, "/volumes/")
	name, _, _ := strings.Cut(rest, "/")
	return name == "kubernetes.io~empty-dir" || len(name) == 64 && strings.Trim(name, "0123456789abcdef") == ""
}

// unescape undoes the kernel's octal escapes.
func unescape(field string) string {
	if plain, err := strconv.Unquote(`"` + strings.ReplaceAll(field, `"`, `\"`) + `"`); err == nil {
		return plain
	}
	return field
}

// mountOf returns the mount that holds a path.
func mountOf(mounts map[string]mount, name string) (m mount, found bool) {
	for ; !found && name != ""; name = name[:strings.LastIndexByte(name, '/')] {
		m, found = mounts[name]
	}
	if !found {
		m, found = mounts["/"]
	}
	return m, found
}
