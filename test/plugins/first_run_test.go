package plugins_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestFirstRuns(t *testing.T) {
	t.Parallel()
	paddocktest.Long(t)
	h := paddocktest.NewHome(t)
	// Nothing can be made under a file, even by root.
	for _, name := range []string{"CONFIG", "DATA", "STATE", "CACHE"} {
		h.Env["XDG_"+name+"_HOME"] = h.Write("read-only", "")
	}
	h.Env["TMPDIR"] = filepath.Dir(h.Write("tmp/.keep", ""))
	together := func(what string) {
		var running sync.WaitGroup
		for range 3 {
			cmd := h.Command("run", "tasks", "oracle", "--env", "local", "--benchmark-params", `{"limit":2}`, "--json")
			running.Go(func() {
				output, err := cmd.CombinedOutput()
				paddocktest.Contains(t, string(output), `"passed": 2`)
				if err != nil {
					t.Errorf("%s: %v", what, err)
				}
			})
		}
		running.Wait()
	}
	together("with no cache")

	for what, damage := range map[string]func([]byte) []byte{
		"cut short":     func(b []byte) []byte { return b[:len(b)/2] },
		"a byte spoilt": func(b []byte) []byte { b[len(b)/2] ^= 0xff; return b },
	} {
		damaged := 0
		cache := filepath.Join(h.Env["TMPDIR"], "paddock-"+strconv.Itoa(os.Getuid())+"-cache")
		paddocktest.Must(t, filepath.WalkDir(cache, func(name string, _ fs.DirEntry, err error) error {
			if content, _ := os.ReadFile(name); len(content) > 0 {
				damaged++
				return os.WriteFile(name, damage(content), 0o600)
			}
			return err
		}))
		if damaged < 6 {
			t.Fatalf("the cache has %d files, want three plugins built and compiled", damaged)
		}
		together("with each file of the cache " + what)
	}
}
