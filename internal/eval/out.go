package eval

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/results"
)

// newRunDir makes a directory that no other run has. The empty root is "runs".
func newRunDir(root, name string) (string, error) {
	root = cmp.Or(root, "runs")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", abi.Errorf(abi.BadSettings, "%v; name a run directory with --out", err)
	}
	base := filepath.Join(root, name+"-"+time.Now().Format("20060102-150405"))
	for dir, n := base, 2; ; dir, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if err := os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// LaunchDir returns base's Out, or if that is empty makes a directory for a launch file's runs.
func LaunchDir(file string, base *Request) (string, error) {
	if base.Out != "" {
		return base.Out, nil
	}
	name, _, _ := strings.Cut(filepath.Base(file), ".")
	return newRunDir(base.Root, name)
}

// benchmarkName is what the user chose it by, as a part of a directory's name.
func (p *Prepared) benchmarkName() string {
	if d := p.Description.Definition; d != nil {
		return results.Slug(d.Name)
	}
	return p.Description.Benchmark.ID
}

// A directory is either a run or holds runs: a report of it could not show both.

// checkIsNoRun refuses a directory that is to hold runs, if it is one itself.
func checkIsNoRun(out string) error {
	if _, err := results.ReadRun(out); err == nil {
		return abi.Errorf(abi.BadSettings,
			"%s is a run directory, and this needs one to put its runs in; choose another --out", out)
	}
	return nil
}

// checkHoldsNoRuns refuses a directory that is to be a run, if it holds others.
func checkHoldsNoRuns(out string) error {
	if names, err := results.Inside(out); err == nil && names[0] != "." {
		return abi.Errorf(abi.BadSettings, "%s holds other runs (%s); give this one a directory of its own, such as %s",
			out, text.Abridge(names), filepath.Join(out, "NAME"))
	}
	return nil
}
