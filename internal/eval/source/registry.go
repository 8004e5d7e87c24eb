package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// dataset is an entry in a registry of Harbor's form.
type dataset struct {
	Name, Version string
	Tasks         []struct {
		Name, Path string
		URL        string `json:"git_url"`
		Commit     string `json:"git_commit_id"`
	}
}

// registry makes a directory with each of a data set's tasks under its name. Its SHA-256 is that of the list of them,
// with their commits.
func (j job) registry(ctx context.Context, s *config.Source, dir string) error {
	var all []dataset
	var err error
	protocols := publishedProtocols
	if s.IsLocalRegistry() {
		protocols, err = ownProtocols, decodeFile(s.Registry, s.Registry, &all)
	} else {
		err = j.readJSON(ctx, request{url: s.Registry}, &all)
	}
	if err != nil {
		return err
	}
	names := make([]string, len(all))
	for i, d := range all {
		names[i] = d.Name + "@" + d.Version
	}
	at := slices.Index(names, s.Name)
	if at < 0 {
		return fmt.Errorf("%s has no %q%s", s.Registry, s.Name, text.Suggest(s.Name, names))
	}

	checkouts, taken := map[string]checkout{}, map[string]bool{}
	for _, task := range all[at].Tasks {
		name := strings.ReplaceAll(cmp.Or(task.Name, path.Base(task.Path)), "/", "__")
		if !filepath.IsLocal(name) || name == "." || taken[name] || task.URL == "" {
			return fmt.Errorf("%s: the task %.100q needs a git_url, and a name of its own", s.Registry, name)
		}
		key := task.URL + " " + task.Commit
		if taken[name] = true; checkouts[key].to == nil {
			checkouts[key] = checkout{task.URL, task.Commit, protocols, map[string]string{}}
		}
		checkouts[key].to[filepath.Join(dir, name)] = task.Path
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	var lines, commits []string
	for _, key := range slices.Sorted(maps.Keys(checkouts)) {
		commit, err := j.checkOut(ctx, checkouts[key])
		if err != nil {
			return err
		}
		commits = append(commits, commit)
		for to, from := range checkouts[key].to {
			lines = append(lines, fmt.Sprintf("%q %s %q\n", filepath.Base(to), commit, from))
		}
	}
	slices.Sort(lines)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
	if s.SHA256 != "" && s.SHA256 != sum {
		return fmt.Errorf("the SHA-256 of %s in %s is %s, and should be %s", s.Name, s.Registry, sum, s.SHA256)
	}
	if s.SHA256 = sum; len(commits) == 1 {
		s.Commit = commits[0]
	}
	return nil
}
