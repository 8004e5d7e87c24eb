package paddockd

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// findPrograms returns [Changed.Programs].
func findPrograms(env map[string]string, changes []Change) map[Raw][]Program {
	suspect := map[Raw]bool{}
	for _, c := range changes {
		if c.How != Deleted && !c.Early && (c.Kind == "link" || c.Kind == "file" && c.Mode&0o111 != 0) {
			suspect[c.Path] = true
		}
	}
	if len(suspect) == 0 {
		return nil
	}
	path := strings.Split(cmp.Or(env["PATH"], defaultPath), ":")
	all := map[Raw][]Program{}
	var seen []string
	for i, dir := range append(path, env["HOME"]+"/.local/bin") {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil || !filepath.IsAbs(dir) || slices.Contains(seen, dir) {
			continue
		}
		seen = append(seen, dir)
		l, _ := readListing(dir) // what cannot be listed is seldom run
		for name, d := range l.all() {
			if d.kind == syscall.DT_REG || d.kind == syscall.DT_LNK {
				all[Raw(name)] = append(all[Raw(name)], Program{wayOf(under(dir, name), d), i == len(path)})
			}
		}
	}
	const most = 10_000
	found := map[Raw][]Program{}
	for name, places := range all {
		for _, p := range places {
			if len(found) < most && slices.ContainsFunc(p.Way, func(file Raw) bool { return suspect[file] }) {
				found[name] = places
			}
		}
	}
	return found
}

func wayOf(name string, d dirent) []Raw {
	const maxLinks = 16
	way := []Raw{Raw(name)}
	for d.kind == syscall.DT_LNK && len(way) < maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(name) + "/" + target
		}
		if name, err = (Place{Path: Raw(target)}).locate(); err != nil {
			break
		}
		way = append(way, Raw(name))
	}
	return way
}
