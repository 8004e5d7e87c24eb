package plugin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/disk"
	"github.com/paddock-run/paddock/internal/base/text"
)

// grant records that the user allows the plugin with one digest what it asks for.
type grant struct {
	Format int      `json:"format"`
	Kind   abi.Kind `json:"kind"`
	ID     string   `json:"id"`
}

func (c *Catalog) grantFile(digest string) string {
	return filepath.Join(c.Home.Config, "grants", digest+".json")
}

// IsGranted reports whether a plugin may run.
func (c *Catalog) IsGranted(p *Plugin) bool {
	return p.IsBuiltin() || p.Digest != "" && disk.ReadJSON(c.grantFile(p.Digest), 1, new(grant)) == nil
}

// Grant lets exactly these bytes run.
func (c *Catalog) Grant(p *Plugin) error {
	if p.Digest == "" {
		return fmt.Errorf("the %s has not been read whole, so it cannot be granted", p)
	}
	if err := disk.WriteJSON(c.grantFile(p.Digest), grant{1, p.Kind, p.ID}, 0o600); err != nil {
		return fmt.Errorf("record the grant (XDG_CONFIG_HOME says where): %w", err)
	}
	return nil
}

func (c *Catalog) revoke(digest string) error {
	if err := os.Remove(c.grantFile(digest)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// granted returns the digests that have a grant under an id.
func (c *Catalog) granted(kind abi.Kind, id string) (digests []string) {
	entries, _ := os.ReadDir(filepath.Dir(c.grantFile(""))) // with none, there are no grants
	for _, entry := range entries {
		var g grant
		digest := strings.TrimSuffix(entry.Name(), ".json")
		if disk.ReadJSON(c.grantFile(digest), 1, &g) == nil && g.Kind == kind && g.ID == id {
			digests = append(digests, digest)
		}
	}
	return digests
}

// Authorize asks the user for a grant, unless the plugin has one.
func (c *Catalog) Authorize(p *Plugin) error {
	if c.IsGranted(p) {
		return nil
	}
	if c.Confirm == nil {
		return abi.Errorf(abi.BadSettings, "%s\nIt has no grant. To give it one, run: paddock plugin install %s",
			c.Request(p), text.Line(abi.Quote(p.Path)))
	}
	if !c.Confirm(c.Request(p) + "\nGrant it?") {
		return abi.Errorf(abi.BadSettings, "the %s was not granted what it asks for", p)
	}
	return c.Grant(p)
}

// Request is what the user reads before granting a plugin.
func (c *Catalog) Request(p *Plugin) string {
	return fmt.Sprintf("%s, version %.40q\nFrom:    %s\nSHA-256: %s\n%s",
		p, p.Version, text.Line(p.Path), p.Digest, c.Access(p))
}

// Access is the plugin's own, and what it would inherit here. Settings, files and
// tokens go with an id, so that they survive an upgrade; but anyone can take an id.
func (c *Catalog) Access(p *Plugin) Access {
	a := p.Access()
	if !c.IsGranted(p) && (c.granted(p.Kind, p.ID) != nil || c.hasState(p)) {
		a.Warnings = append(a.Warnings,
			fmt.Sprintf("you have granted a plugin with the id %s before. This one gets that one's settings, keys, "+
				"files and tokens. Grant it only if it is a version of the same plugin, from the same people.", p.ID))
	}
	return a
}

// hasState reports whether a plugin with this id has ever run.
func (c *Catalog) hasState(p *Plugin) bool {
	state, err := c.Home.State()
	return err == nil && slices.ContainsFunc([]string{"scratch", "tokens"}, func(purpose string) bool {
		_, err := os.Stat(filepath.Join(state, purpose, p.stateName()))
		return err == nil
	})
}

// stateName tells a plugin's files, tags and tokens from any other's. A later
// release may bring a built-in with the id of one that was dropped in.
func (p *Plugin) stateName() string {
	if p.IsBuiltin() {
		return string(p.Kind) + "-" + p.ID
	}
	return "added-" + string(p.Kind) + "-" + p.ID
}
