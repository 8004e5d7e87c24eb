package main

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// window is a file or directory of the host's, and where a sandbox sees it.
type window struct{ source, target string }

// resolveLinks prints where each argument leads, or nothing if it does not exist, and then a NUL.
//
//go:embed sh/links.sh
var resolveLinks string

// resolve notes in b.real where host paths lead.
func (b *bwrap) resolve(ctx context.Context, names ...string) error {
	names = slices.DeleteFunc(names, func(name string) bool { _, known := b.real[name]; return known })
	if len(names) == 0 {
		return nil
	}
	res, err := host(ctx, "", resolveLinks, names...)
	if err != nil {
		return err
	}
	printed, err := guest.Read(ctx, res.Stdout)
	if err != nil {
		return err
	}
	for _, name := range names {
		b.real[name], printed, _ = strings.Cut(printed, "\x00")
	}
	return nil
}

// covers returns the statements that add to bwrap's arguments a cover for each
// hidden path that a window would show. Sandboxes are hidden from each other too.
func (b *bwrap) covers(ctx context.Context, windows []window, hidden []string) (string, error) {
	names := []string{string(b.dirs())}
	for _, w := range windows {
		names = append(names, w.source)
	}
	if err := b.resolve(ctx, names...); err != nil {
		return "", err
	}
	hidden = outermost(append(hidden, b.real[string(b.dirs())]))
	var script strings.Builder
	for _, w := range windows {
		source := b.real[w.source]
		for _, name := range hidden {
			switch {
			case source == "":
			case within(source, name):
				return "", abi.Errorf(abi.BadSettings,
					"bwrap would show %s, which is in %s. No sandbox may see a run's data set, "+
						"its directory, or Paddock's settings and state; move what is to be shown elsewhere",
					w.source, name)
			case within(name, source):
				fmt.Fprintf(&script, cover, abi.Quote(name), abi.Quote(path.Join(w.target, name[len(source):])))
			}
		}
	}
	return script.String(), nil
}

const cover = `if [ -d %[1]s ]; then set -- "$@" --tmpfs %[2]s --remount-ro %[2]s
elif [ -e %[1]s ]; then set -- "$@" --ro-bind /dev/null %[2]s; fi
`

// outermost returns the absolute paths that lie in no other.
func outermost(paths []string) (kept []string) {
	slices.SortFunc(paths, func(a, b string) int { return strings.Compare(a+"/", b+"/") })
	for _, name := range paths {
		if path.IsAbs(name) && (kept == nil || !within(name, kept[len(kept)-1])) {
			kept = append(kept, name)
		}
	}
	return kept
}
