// Package session keeps a named sandbox for each conversation of an outside agent.
//
// No process of the host's need run. What is known of a session is in a file of the state
// directory, and processes take turns by file locks, so commands, servers and
// programs can all use the same sessions at once.
//
// It knows nothing of trials. Of the other layers, it may import sandbox and those below.
package session

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// The labels of sessions' sandboxes. They have no [sandbox.LabelOwner], since
// they are meant to outlive the process that made them.
const (
	// LabelRecipe is a digest of the settings that a sandbox was made with.
	LabelRecipe = "paddock.recipe"
	// LabelSession is a digest of the name, which need not be a legal label.
	LabelSession = "paddock.session"
	// LabelMember is there instead on a sandbox that was made for the pool.
	LabelMember = "paddock.member"
	labelKind   = "paddock.kind"
	kindSession = "session"
)

// Settings are the config section "sessions".
type Settings struct {
	Policy
	PersistentWorkspace bool   `json:"persistent_workspace"`
	PersistentShell     bool   `json:"persistent_shell"`
	Instructions        string `json:"instructions"`
	Warm                int    `json:"warm"`
	MaxSessions         int    `json:"max_sessions"`
	MaxFileMiB          int64  `json:"max_file_mib"`
	Token               string `json:"token"`
}

// Policy is what becomes of an idle session. Each is held to the policy of its
// last user, whoever finds it idle.
type Policy struct {
	IdleSeconds   float64 `json:"idle_seconds"`
	OnIdle        string  `json:"on_idle"`
	PausedSeconds float64 `json:"paused_seconds"`
	SavedSeconds  float64 `json:"saved_seconds"`
}

// defaultSavedSeconds is the schema's default, for a record that names none.
const defaultSavedSeconds = 30 * 24 * 60 * 60

const onIdlePause = "pause"

// cover is the least lease that a session in use must have left: enough to see it
// found idle. A renewal asks for twice that, so that few operations pay for one.
func (p Policy) cover() time.Duration { return wait.Seconds(p.IdleSeconds) + 2*time.Minute }
func (p Policy) lease() time.Duration { return 2 * p.cover() }

// Manager is the sessions of one Environment. It is safe for concurrent use.
type Manager struct {
	Provider *sandbox.Provider
	Settings Settings

	dir, installation string
	place             Place
	// recipe digests what shapes a sandbox, and instructions their text.
	recipe, instructions string
	log                  zerolog.Logger
	// claimed tells Maintain that the pool has a gap.
	claimed chan struct{}
	warned  sync.Map // of the sessions that have been reported as outdated
}

// NewManager refuses settings that the Environment cannot honour. It does no I/O.
func NewManager(
	p *sandbox.Provider, settings Settings, state, installation string, log zerolog.Logger,
) (*Manager, error) {
	var errs []error
	need := func(wanted bool, setting string, f abi.Feature) {
		if err := p.Require(f); wanted && err != nil {
			errs = append(errs, abi.Errorf(abi.BadSettings, "sessions: %s: %v", setting, err))
		}
	}
	need(settings.OnIdle == onIdlePause, "on_idle is pause", abi.FeaturePause)
	// A session outlives the process that could proxy for it.
	need(p.Network("").Mode == abi.NetworkAllowlist, "network_policy is allowlist", abi.FeatureAllowlist)
	need(settings.PersistentWorkspace, "persistent_workspace", abi.FeatureVolumes)
	if settings.PersistentWorkspace && settings.Warm > 0 {
		errs = append(errs, abi.Errorf(abi.BadSettings,
			"sessions: warm cannot go with persistent_workspace, since a volume is mounted when its sandbox is made"))
	}
	identity, err := json.Marshal(p.Running.Settings.Identity())
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	m := &Manager{
		Provider: p, Settings: settings, dir: filepath.Join(root(state), p.ID), installation: installation, log: log,
		place:  Place{p.Ref(), string(p.Running.Settings.Stored())},
		recipe: digest(fmt.Sprint(string(identity), settings.PersistentWorkspace)), claimed: make(chan struct{}, 1),
	}
	if settings.Instructions != "" {
		m.instructions = digest(settings.Instructions)
	}
	return m, nil
}

// here reports whether a place is at this manager's provider. What locates a
// provider is the parameters that its plugin's grants always follow, such as an
// address, but not the paths that it only reads.
func (m *Manager) here(place Place) bool {
	var ours, theirs map[string]json.RawMessage
	if json.Unmarshal([]byte(m.place.Params), &ours) != nil || json.Unmarshal([]byte(place.Params), &theirs) != nil {
		return false
	}
	return !slices.ContainsFunc(m.Provider.Capabilities, func(ask abi.Ask) bool {
		name, _, _ := strings.Cut(ask.Param, "/")
		locates := ask.When == "" && (ask.Name != abi.CapFile || ask.Write)
		return locates && !bytes.Equal(ours[name], theirs[name])
	})
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

const maxName = 1024

// CheckName refuses what cannot name a session. There is no default name, since
// all who forgot to give one would share a sandbox.
func CheckName(name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return abi.Errorf(abi.Invalid, "a session needs a name, of 1 to %d bytes of UTF-8", maxName)
	}
	return nil
}

// Open returns a session without doing any I/O.
func (m *Manager) Open(name string) (*Session, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return &Session{m: m, name: name, key: digest(name)}, nil
}

// spec is the one recipe for cold sandboxes and the pool's.
func (m *Manager) spec(label, value, volume string) abi.SandboxSpec {
	spec := m.Provider.DefaultSpec()
	spec.MinLifetimeMS = m.Settings.lease().Milliseconds()
	spec.Labels = map[string]string{labelKind: kindSession, LabelRecipe: m.recipe, label: value}
	if volume != "" {
		spec.Workdir, spec.Volumes = defaultWorkspace, []abi.Volume{{Name: volume, Path: defaultWorkspace}}
	}
	return spec
}

const defaultWorkspace = "/workspace"
