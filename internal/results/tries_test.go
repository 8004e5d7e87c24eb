package results

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openOneTask(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path, Run{}, []Task{{ID: "a", Attempts: 1}})
	must(t, err)
	return d
}

// try writes a file that holds the answer, and returns the record.
func try(t *testing.T, d *Dir, answer string) *Trial {
	t.Helper()
	dir, _, err := d.BeginTry("a", 1)
	must(t, err)
	must(t, os.MkdirAll(d.join(dir+"/sub"), 0o755))
	must(t, os.WriteFile(d.join(dir+"/sub/said"), []byte(answer), 0o644))
	return &Trial{TaskID: "a", Attempt: 1, Status: StatusScored, Score: new(1.0), Answer: answer, Dir: dir}
}

// saidIn returns the answer in each directory that has one.
func saidIn(t *testing.T, path string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(path), ".", func(name string, _ fs.DirEntry, err error) error {
		if dir, ok := strings.CutSuffix(name, "/sub/said"); ok && err == nil {
			var text []byte
			text, err = os.ReadFile(filepath.Join(path, name))
			found[dir] = string(text)
		}
		return err
	}))
	return found
}

func TestEveryTryIsKept(t *testing.T) {
	t.Parallel()
	d := openOneTask(t, t.TempDir())
	try(t, d, "retried")
	must(t, d.Append(try(t, d, "one")))
	try(t, d, "interrupted")
	must(t, d.Append(try(t, d, "two")))
	must(t, d.Append(try(t, d, "three")))
	must(t, d.Close(nil))
	want := map[string]string{
		"tries/a.1/1": "retried", "tries/a.1/first": "one", "tries/a.1/2": "interrupted",
		"tries/a.1/3": "two", "tries/a.1/4": "three", "trials/a.1": "three",
	}
	if got := saidIn(t, d.Path); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAKillAfterAnyStepOfAReplacementLeavesTheOldOrTheNew(t *testing.T) {
	t.Parallel()
	steps := []struct {
		name, stands string
		do           func(*Dir, replacement, *Trial) error
	}{
		{"written", "old", func(*Dir, replacement, *Trial) error { return nil }},
		{
			"half staged", "old", func(d *Dir, r replacement, _ *Trial) error {
				return os.MkdirAll(d.join(r.staged()), 0o755)
			},
		},
		{"staged", "old", func(_ *Dir, r replacement, _ *Trial) error { return r.stage() }},
		{"recorded", "new", func(d *Dir, _ replacement, record *Trial) error { return d.append(record) }},
		{
			"set aside", "new", func(d *Dir, _ replacement, _ *Trial) error {
				return d.move("trials/a.1", "tries/a.1/first")
			},
		},
		{"finished", "new", func(_ *Dir, r replacement, _ *Trial) error { return r.finish() }},
	}
	for i, last := range steps {
		t.Run(last.name, func(t *testing.T) {
			d := openOneTask(t, t.TempDir())
			must(t, d.Append(try(t, d, "old")))
			record := try(t, d, "new")
			next, _ := d.replacementBy(record)
			for _, step := range steps[:i+1] {
				must(t, step.do(d, next, record))
			}
			must(t, d.Close(nil))

			shards, err := ReadShards([]string{d.Path})
			must(t, err)
			must(t, shards[0].Each(func(record *Trial, stands bool) error {
				if said := saidIn(t, d.Path)[record.Dir]; stands && (said != last.stands || said != record.Answer) {
					t.Errorf("the record says %q and its files %q; want %q", record.Answer, said, last.stands)
				}
				return nil
			}))

			want := map[string]string{"trials/a.1": last.stands, "tries/a.1/1": "new"}
			if last.stands == "new" {
				want["tries/a.1/first"] = "old"
			}
			merged := t.TempDir()
			must(t, shards.Merge(t.Context(), merged))
			must(t, openOneTask(t, d.Path).Close(nil))
			for how, path := range map[string]string{"merged": merged, "resumed": d.Path} {
				if got := saidIn(t, path); !maps.Equal(got, want) {
					t.Errorf("%s: got %v, want %v", how, got, want)
				}
			}
		})
	}
}
