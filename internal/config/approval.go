package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/config/document"
)

// Grants follow parameters, so a project file that was merely found could send a
// key anywhere. It may set such parameters only once the user has approved it.

// approval records that a file, at this path and with this content, is approved.
type approval struct {
	Format int    `json:"format"`
	Path   string `json:"path"`
}

// project is the file that was found in the current directory.
type project struct {
	path, approval string
	approved       atomic.Bool // a launch resolves its requests side by side
}

func newProject(configDir string, l Layer, text []byte) *project {
	p := &project{path: filepath.Join(l.Dir, filepath.Base(l.Source))}
	sum := sha256.Sum256(append([]byte(p.path+"\x00"), text...))
	p.approval = filepath.Join(configDir, "approved", hex.EncodeToString(sum[:])+".json")
	p.approved.Store(disk.ReadJSON(p.approval, 1, new(approval)) == nil)
	return p
}

// Approve approves the project file as it is now, and returns its path.
func (c *Config) Approve() (string, error) {
	if c.project == nil {
		return "", abi.Errorf(abi.BadSettings, "there is no %s.yaml in the current directory to approve", projectName)
	}
	if err := disk.WriteJSON(c.project.approval, approval{1, c.project.path}, 0o600); err != nil {
		return "", err
	}
	c.project.approved.Store(true)
	return c.project.path, nil
}

// approve asks about some settings of the project's file. The reason follows that file's name.
func (c *Config) approve(reason string, settings []string) error {
	if len(settings) == 0 || c.project.approved.Load() {
		return nil
	}
	slices.Sort(settings)
	question := fmt.Sprintf("%s %s:\n  %s", c.project.path, reason, strings.Join(slices.Compact(settings), "\n  "))
	if c.confirm == nil || !c.confirm(question+"\nApprove this file?") {
		return abi.Errorf(abi.BadSettings,
			"%s\nRead it, and then run \"paddock config approve\" or name it with --config", question)
	}
	_, err := c.Approve()
	return err
}

// ApproveForCredentials is for the plugins of a run whose sandboxes get a credential. An
// image, a data set or a prompt can have that sent anywhere, so a found file needs
// approval to give them any text.
func (c *Config) ApproveForCredentials(plugins ...*abi.Manifest) error {
	var settings []string
	for _, m := range plugins {
		for _, l := range c.Layers(KindOf(m.Kind).Section, m.ID) {
			for i, key := range l.Node.Keys {
				if item := l.Node.Items[i]; l.found && !takesNoText(m, key) {
					settings = append(settings, describeSetting(l, item, key))
				}
			}
		}
	}
	return c.approve("chooses what runs in a sandbox that gets your credentials", settings)
}

func takesNoText(m *abi.Manifest, param string) bool {
	schema, err := Params(m)
	return err == nil && slices.Contains([]string{"integer", "number", "boolean"}, schema.Property(param).Text("type"))
}

// Remote returns the layer as a server's client's, which may set nothing that a found file needs approval for.
func (l Layer) Remote() Layer {
	l.found, l.remote, l.Literal = true, true, true
	return l
}

func (r *resolver) needApproval(l Layer, n *document.Node, path string) {
	if l.remote {
		r.refuse(path, "it reaches the server's own files, variables or network, so only its operator can set it")
		return
	}
	r.unapproved = append(r.unapproved, describeSetting(l, n, path))
}

func describeSetting(l Layer, n *document.Node, path string) string {
	return fmt.Sprintf("%s: %s = %.200s", l.Where(n), path, marshal(n.Value()))
}

// checkAsks notes the values in a found layer that would widen a plugin's grant.
func (r *resolver) checkAsks(l Layer, asks []abi.Ask, values map[string]any) {
	for _, ask := range asks {
		param, _, _ := strings.Cut(ask.Param, "/")
		// A project may read its own files.
		if ask.Name == abi.CapFile && !ask.Write && staysIn(l.Dir, values[param]) {
			param = ""
		}
		for _, name := range []string{param, strings.TrimPrefix(ask.When, "!")} {
			if n := l.Node.Get(name); name != "" && n != nil {
				r.needApproval(l, n, name)
			}
		}
	}
}

// staysIn reports whether every path in value lies in dir, with links followed.
func staysIn(dir string, value any) bool {
	outside := func(item any) bool { return !staysIn(dir, item) }
	switch v := value.(type) {
	case []any:
		return !slices.ContainsFunc(v, outside)
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(v)), outside)
	case string:
		if slices.Contains(strings.Split(v, "/"), "..") {
			return false // where it leads depends on who cleans it
		}
		under := func(dir, path string) bool {
			relative, err := filepath.Rel(dir, path)
			return err == nil && filepath.IsLocal(relative)
		}
		realDir, dirErr := filepath.EvalSymlinks(dir)
		real, err := filepath.EvalSymlinks(v)
		return !filepath.IsAbs(v) ||
			under(dir, v) && (errors.Is(err, fs.ErrNotExist) || errors.Join(err, dirErr) == nil && under(realDir, real))
	}
	return true
}
