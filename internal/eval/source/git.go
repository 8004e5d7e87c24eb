package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// The ways in which Git may reach a repository that the user has named, and one that a published registry has.
const (
	ownProtocols       = "https:http:ssh:git:file"
	publishedProtocols = "https:http"
)

// checkout is some paths of one commit.
type checkout struct {
	url, commit, protocols string
	// to holds, by where it is to go, the path of each file or directory.
	to map[string]string
}

func (j job) git(ctx context.Context, s *config.Source, name string) (err error) {
	s.Commit, err = j.checkOut(ctx, checkout{s.Git, s.Commit, ownProtocols, map[string]string{name: s.Path}})
	return err
}

// checkOut returns the commit's id. It uses the user's own git, so that their credentials and Git LFS apply.
func (j job) checkOut(ctx context.Context, c checkout) (commit string, err error) {
	repository, tree := filepath.Join(j.dir, "git"), filepath.Join(j.dir, "tree")
	tidy := func() error { return errors.Join(disk.RemoveAll(repository), disk.RemoveAll(tree)) }
	if err := cmp.Or(tidy(), os.Mkdir(tree, 0o755)); err != nil {
		return "", err
	}
	defer func() { err = cmp.Or(err, tidy()) }()
	git := func(stdin string, args ...string) (stdout string) {
		if err != nil {
			return ""
		}
		cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.autocrlf=false"}, args...)...)
		cmd.Dir, cmd.Stdin, cmd.WaitDelay = tree, strings.NewReader(stdin), time.Second
		cmd.Env = append(os.Environ(), "GIT_DIR="+repository, "GIT_WORK_TREE="+tree, "GIT_TERMINAL_PROMPT=0",
			"GIT_INDEX_FILE="+filepath.Join(repository, "index"), "GIT_ALLOW_PROTOCOL="+c.protocols,
			"GIT_LITERAL_PATHSPECS=1", "GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=120")
		output, failure := cmd.Output()
		if exit, ok := errors.AsType[*exec.ExitError](failure); ok {
			failure = errors.New(text.Line(string(exit.Stderr)))
		}
		if failure != nil {
			err = fmt.Errorf("git %s from %s: %w", args[0], c.url, cmp.Or(ctx.Err(), failure))
		}
		return strings.TrimSpace(string(output))
	}
	var paths strings.Builder
	for _, from := range c.to {
		if !filepath.IsLocal(cmp.Or(from, ".")) {
			return "", fmt.Errorf("the path %.200q leads out of %s", from, c.url)
		}
		paths.WriteString(path.Clean(from) + "\x00")
	}

	j.Log.Info().Msgf("fetching %s at %s, once", c.url, cmp.Or(c.commit, "HEAD"))
	defer j.tellOfWait(c.url)()
	git("", "init", "--quiet", "--template=")
	git("", "remote", "add", "--", "origin", c.url)
	// A server that can leaves out the files that are not wanted.
	git("", "fetch", "--quiet", "--depth=1", "--filter=blob:none", "--", "origin", cmp.Or(c.commit, "HEAD"))
	commit = git("", "rev-parse", "FETCH_HEAD^{commit}")
	git(paths.String(), "checkout", "--quiet", commit, "--pathspec-from-file=-", "--pathspec-file-nul")
	if err != nil {
		return "", err
	}
	if err := checkNoPointers(tree); err != nil {
		return "", fmt.Errorf("%s: %w", c.url, err)
	}
	for to, from := range c.to {
		if err := move(tree, from, to); err != nil {
			return "", fmt.Errorf("%s: %w", c.url, err)
		}
	}
	return commit, nil
}

// move refuses a link, which would give a Benchmark whatever that leads to on this machine.
func move(tree, from, to string) error {
	switch info, err := os.Lstat(filepath.Join(tree, from)); {
	case err != nil:
		return fmt.Errorf("%.200q is missing, or is inside another path that is taken", from)
	case info.Mode()&fs.ModeSymlink != 0:
		return fmt.Errorf("%.200q is a symbolic link; name what it leads to", from)
	}
	return os.Rename(filepath.Join(tree, from), to)
}

// tellOfWait says now and then that a fetch goes on, and how much has come.
func (j job) tellOfWait(url string) (stop func()) {
	ticker, stopped := time.NewTicker(5*time.Second), make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			var size int64
			packs, _ := os.ReadDir(filepath.Join(j.dir, "git", "objects", "pack")) // there may be none yet
			for _, pack := range packs {
				if info, err := pack.Info(); err == nil {
					size += info.Size()
				}
			}
			j.Log.Info().Msgf("fetched %.1f MB of %s", float64(size)/1e6, url)
		}
	}()
	return func() {
		ticker.Stop()
		close(stopped)
	}
}

// checkNoPointers refuses files that only stand for their content, on which every trial would fail.
func checkNoPointers(tree string) error {
	return fs.WalkDir(os.DirFS(tree), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Size() > 200 {
			return err
		}
		content, err := os.ReadFile(filepath.Join(tree, name))
		if bytes.HasPrefix(content, []byte("version https://git-lfs.")) {
			return fmt.Errorf("%s is kept in Git LFS; install that, and run \"git lfs install\"", name)
		}
		return err
	})
}
