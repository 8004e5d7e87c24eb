// Package sandbox builds, once, everything that can be built on the Environment
// contract: retries, workspaces, leases, directory transfer and network policies.
// It knows nothing of trials or sessions. Of the other layers, it may import plugin and those below.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// The labels that the host gives sandboxes.
const (
	LabelInstallation = "paddock.installation"
	LabelOwner        = "paddock.owner" // the process that must destroy it
	LabelRun          = "paddock.run"
	LabelTrial        = "paddock.trial"
	LabelKeep         = "paddock.keep"
)

// Settings are those that the host reads of an Environment's.
type Settings struct {
	Image                 string   `json:"image"`
	Snapshot              string   `json:"snapshot"`
	NetworkPolicy         string   `json:"network_policy"`
	RunNetworkPolicy      string   `json:"run_network_policy"`
	VerifierNetworkPolicy string   `json:"verifier_network_policy"`
	AllowedHosts          []string `json:"allowed_hosts"`
	PrivateHosts          []string `json:"private_hosts"`
	TasksMay              []string `json:"tasks_may"`
	MaxCreates            int      `json:"max_creates"`
	MaxSandboxes          int      `json:"max_sandboxes"`
}

// Provider is a running Environment. It is safe for concurrent use.
type Provider struct {
	*plugin.Running
	Settings Settings
	// Hidden are the host's files that none of its sandboxes may show.
	Hidden []string
	// Trials bounds the trials that hold its sandboxes.
	Trials Limiter
	// Invoke makes one call of the plugin, with no retry, and Daemon reaches a sandbox's by Lines. Every
	// method goes through one of them.
	Invoke func(ctx context.Context, method string, in, out any) error
	Daemon func(abi.Sandbox) Daemon
	Lines  *line.Pool
	// Daemons has the programs to put in sandboxes.
	Daemons *Daemons
	// Transport says how the host itself reaches the network, for a [Proxy].
	Transport func() (*http.Transport, error)
	// NewOwner gives an owner for the sandboxes that the host makes for its own ends.
	NewOwner func(p *Provider, purpose string) (Owner, error)

	witness      witness
	installation string
	log          zerolog.Logger
	creates      Limiter
	builds       sync.Map // digest to *build
}

// Daemon is one sandbox's. [line.Daemon] says what its methods do.
type Daemon interface {
	Start(context.Context) (identity string, err error)
	Run(context.Context, abi.Command, line.Options) (abi.ExecResult, error)
	Call(context.Context, line.Call) error
	Dial(ctx context.Context, to paddockd.Dial, conn io.ReadWriter) error
	Listen(context.Context, paddockd.Dial) (*line.Listener, error)
}

// NewProvider wraps an Environment. Its sandboxes are labelled with installation,
// and it lists no others.
func NewProvider(env *plugin.Running, installation string, shared *Limiters, log zerolog.Logger) (*Provider, error) {
	p := &Provider{Running: env, installation: installation, log: log}
	requests := wire.Mux{}
	wire.Handle(requests, abi.RequestDaemon, func(ctx context.Context, req abi.Platform) (abi.Path, error) {
		daemon, err := p.Daemons.load(ctx, cmp.Or(req.Platform, runtime.GOOS+"/"+runtime.GOARCH))
		return abi.Path{Path: daemon.path}, err
	})
	p.Invoke = func(ctx context.Context, method string, in, out any) error {
		return env.Call(ctx, method, in, out, requests)
	}
	p.Lines = &line.Pool{
		Has:  env.Has,
		Call: func(ctx context.Context, method string, in, out any) error { return p.Invoke(ctx, method, in, out) },
		Program: func(ctx context.Context, platform string) ([]byte, error) {
			daemon, err := p.Daemons.load(ctx, platform)
			return daemon.content, err
		},
	}
	p.Daemon = func(s abi.Sandbox) Daemon { return line.Daemon{Pool: p.Lines, Sandbox: s} }
	if err := env.Settings.Decode(&p.Settings); err != nil {
		return nil, err
	}
	p.creates = shared.get(env.Ref(), "creates", cmp.Or(p.Settings.MaxCreates, env.MaxCreates))
	p.Trials = shared.get(env.Ref(), "trials", p.Settings.MaxSandboxes)
	return p, env.Settings.Explain(p.checkNetworks())
}

// Without returns a Provider of the same sandboxes that takes the Environment to lack a feature. Close it.
func (p *Provider) Without(f abi.Feature) (*Provider, error) {
	running, declared := *p.Running, *p.Plugin
	declared.Features = slices.DeleteFunc(slices.Clone(p.Features), func(other abi.Feature) bool { return other == f })
	running.Plugin = &declared
	other, err := NewProvider(&running, p.installation, new(Limiters), p.log)
	if err == nil {
		other.Hidden, other.Daemons, other.NewOwner, other.creates = p.Hidden, p.Daemons, p.NewOwner, p.creates
	}
	return other, err
}

// Close ends the commands that this process has running in the sandboxes, and destroys the host's own.
func (p *Provider) Close() {
	p.dismissWitness()
	p.Lines.Close()
}

// maxTries and the pauses between them ride out about ten seconds of trouble.
const maxTries = 8

// Backoff spaces the tries at a provider.
var Backoff = wait.Backoff{First: 100 * time.Millisecond, Max: 4 * time.Second}

// persist repeats a step for as long as that is safe and may help.
func (p *Provider) persist(ctx context.Context, what string, once bool, step func() error) error {
	for tries := 1; ; tries++ {
		err := step()
		if err == nil {
			return nil
		}
		failure := abi.AsError(err)
		if !failure.Retry || failure.Started && once || tries == maxTries || !Backoff.Sleep(ctx, tries) {
			return err
		}
		p.log.Debug().Err(err).Msgf("trying %s again", what)
	}
}

func (p *Provider) call(ctx context.Context, method string, in, out any) error {
	return p.persist(ctx, method, false, func() error { return p.Invoke(ctx, method, in, out) })
}

// callWith is call for a method that belongs to a feature.
func (p *Provider) callWith(ctx context.Context, f abi.Feature, method string, in, out any) error {
	if err := p.Require(f); err != nil {
		return err
	}
	return p.call(ctx, method, in, out)
}

// Require returns [abi.Unsupported], naming both, if the Environment lacks a feature.
func (p *Provider) Require(features ...abi.Feature) error {
	var lacking []string
	for _, f := range features {
		name := string(f)
		if param := p.FeatureParams[f]; param != "" {
			name += " (until its parameter " + param + " is set)"
		}
		if !p.Has(f) && !slices.Contains(lacking, name) {
			lacking = append(lacking, name)
		}
	}
	if lacking == nil {
		return nil
	}
	return abi.Errorf(abi.Unsupported, "the %s lacks the feature %s", p, strings.Join(lacking, " and "))
}

// Needs returns the features that creating a sandbox to spec takes.
func Needs(spec *abi.SandboxSpec) (features []abi.Feature) {
	need := func(f abi.Feature, needed bool) {
		if needed {
			features = append(features, f)
		}
	}
	need(abi.FeatureImages, spec.Image != "" || spec.Platform != "")
	need(abi.FeatureSnapshots, spec.Snapshot != "")
	need(abi.FeaturePrivateRoot, path.IsAbs(spec.Workdir) || len(spec.Dirs) > 0)
	need(abi.FeatureResources, spec.Resources.GPUs > 0)
	need(abi.FeatureVolumes, len(spec.Volumes) > 0)
	need(abi.FeatureServices, len(spec.Services) > 0)
	need(abi.FeatureSetNetwork, len(spec.LaterNetworks) > 0)
	for _, n := range append([]abi.Network{spec.Network}, spec.LaterNetworks...) {
		need(abi.FeatureNoNetwork, n.Mode == abi.NetworkNone)
		need(abi.FeatureAllowlist, n.Mode == abi.NetworkAllowlist)
	}
	return features
}

// DefaultSpec returns the sandbox that the Environment's own settings describe.
func (p *Provider) DefaultSpec() abi.SandboxSpec {
	return abi.SandboxSpec{Image: p.Settings.Image, Network: p.Network("")}
}

// CheckImage refuses a spec that names no image for an Environment that needs one.
func (p *Provider) CheckImage(spec *abi.SandboxSpec) error {
	if p.Has(abi.FeatureImages) && cmp.Or(spec.Image, spec.Snapshot, p.Settings.Snapshot) == "" {
		return abi.Errorf(abi.BadSettings,
			`%s: image is required: set it with -E image=NAME or under environments.%s in a config file`, p, p.ID)
	}
	return nil
}

// Create makes a sandbox and its workspace. A relative Workdir lies under the
// Environment's own. Unless the error matches [ErrUncertain], a failure leaves
// nothing behind.
func (p *Provider) Create(ctx context.Context, spec abi.SandboxSpec) (*Box, error) {
	if err := cmp.Or(p.Require(Needs(&spec)...), p.CheckImage(&spec), p.CheckServices(&spec)); err != nil {
		return nil, err
	}
	if !p.Has(abi.FeatureResources) {
		spec.Resources = abi.Resources{}
	}
	spec.Hidden = slices.Concat(p.Hidden, spec.Hidden)
	var subdir string
	if !path.IsAbs(spec.Workdir) {
		subdir, spec.Workdir = spec.Workdir, ""
	}
	isWitnessed := p.Has(abi.FeatureWitnessed) && !spec.Network.IsPublic()
	if isWitnessed {
		// It comes first, since sandboxes that wait for it could fill a quota.
		release, err := p.holdWitness(ctx, &spec)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	created, err := p.create(ctx, spec)
	if err != nil {
		return nil, err
	}
	b := p.Attach(created)
	b.Env = spec.Env
	if subdir != "" {
		b.Workspace, b.WorkspaceMade = path.Join(b.Workspace, subdir), false
	}
	// A sandbox in which the daemon cannot run is of no use, and no agent is to find that out.
	err = p.persist(ctx, "the daemon", false, func() (err error) {
		b.Identity, err = p.Daemon(abi.Sandbox{Handle: b.Handle}).Start(ctx)
		return err
	})
	if err = cmp.Or(err, ctx.Err()); err == nil && !b.WorkspaceMade {
		err = b.MakeWorkspace(ctx)
	}
	if err == nil && isWitnessed {
		err = p.confirmCutOff(ctx, b)
	}
	if err != nil {
		return nil, errors.Join(startFailure(err), uncertain(b.Destroy(ctx)))
	}
	return b, nil
}

// ErrUncertain marks a failed create that may have left, or may yet leave, a sandbox.
var ErrUncertain = errors.New("a sandbox may be left")

func uncertain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUncertain, err.Error())
}

// createLimit allows for an image that has to be pulled.
const createLimit = 30 * time.Minute

func (p *Provider) create(ctx context.Context, spec abi.SandboxSpec) (created abi.Sandbox, err error) {
	leave, err := p.creates.Enter(ctx)
	if err != nil {
		return created, err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, createLimit)
	defer cancel()
	labels := map[string]string{LabelInstallation: p.installation}
	maps.Copy(labels, spec.Labels)
	spec.Labels = labels
	for tries := 1; ; tries++ {
		labels[abi.LabelCreate] = strings.ToLower(rand.Text()[:20])
		if err = p.Invoke(ctx, abi.CallCreate, spec, &created); err == nil {
			created.Labels = labels
			return created, nil
		}
		failure := abi.AsError(err)
		var doubt error
		if failure.Started {
			// The provider may finish a create whose caller has gone, even after this look.
			_, sweepErr := p.Sweep(context.WithoutCancel(ctx),
				map[string]string{abi.LabelCreate: labels[abi.LabelCreate]}, nil)
			if doubt = uncertain(sweepErr); doubt == nil && failure.Code != abi.StartFailed {
				doubt = ErrUncertain
			}
		}
		if !failure.Retry || failure.Started || tries == maxTries || !Backoff.Sleep(ctx, tries) {
			return created, errors.Join(startFailure(err), doubt)
		}
	}
}

// startFailure gives the errors that are no more exact the code for a failed start.
func startFailure(err error) error {
	failure := abi.AsError(err)
	if !slices.Contains([]abi.Code{
		abi.BadSettings, abi.Unauthorized, abi.Canceled, abi.Unreachable, abi.PluginFault, abi.Unsupported,
	}, failure.Code) {
		failure.Code = abi.StartFailed
	}
	return failure
}

// Attach returns a sandbox that exists, without contacting it.
func (p *Provider) Attach(s abi.Sandbox) *Box { return &Box{Sandbox: s, provider: p} }

// List returns this installation's sandboxes that have all the labels.
func (p *Provider) List(ctx context.Context, labels map[string]string) ([]abi.Sandbox, error) {
	selector := abi.Selector{Labels: map[string]string{LabelInstallation: p.installation}}
	maps.Copy(selector.Labels, labels)
	var found abi.Sandboxes
	if err := p.call(ctx, abi.CallList, selector, &found); err != nil {
		return nil, fmt.Errorf("list sandboxes: %w", err)
	}
	// What is listed may be destroyed, so the plugin's word is not enough.
	return slices.DeleteFunc(found.Sandboxes, func(s abi.Sandbox) bool { return !selector.Matches(s.Labels) }), nil
}

// Sweep destroys the sandboxes that have all the labels, except those that spare
// picks out, and returns the handles of those that it destroyed.
func (p *Provider) Sweep(
	ctx context.Context, labels map[string]string, spare func(abi.Sandbox) bool,
) (destroyed []string, err error) {
	found, err := p.List(ctx, labels)
	if spare != nil {
		found = slices.DeleteFunc(found, spare)
	}
	errs := make([]error, len(found))
	var group errgroup.Group
	group.SetLimit(8)
	for i, s := range found {
		group.Go(func() error {
			errs[i] = p.Attach(s).Destroy(ctx)
			return nil
		})
	}
	_ = group.Wait() // errs has them all
	for i, s := range found {
		if errs[i] == nil {
			destroyed = append(destroyed, s.Handle)
		}
	}
	return destroyed, errors.Join(err, errors.Join(errs...))
}

// Probe asks whether the provider works here. One that cannot say is taken to.
func (p *Provider) Probe(ctx context.Context) (probe abi.Probe, err error) {
	if err = p.Invoke(ctx, abi.CallProbe, abi.Empty{}, &probe); errors.Is(err, abi.Unsupported) {
		err = nil
	}
	return probe, err
}

// DeleteSnapshot removes a snapshot, if it exists.
func (p *Provider) DeleteSnapshot(ctx context.Context, snapshot string) error {
	return p.callWith(ctx, abi.FeatureSnapshots, abi.CallDeleteSnapshot, abi.Snapshot{Snapshot: snapshot}, nil)
}

// DeleteVolume removes a volume, if it exists.
func (p *Provider) DeleteVolume(ctx context.Context, name string) error {
	return p.callWith(ctx, abi.FeatureVolumes, abi.CallDeleteVolume, abi.Volume{Name: name}, nil)
}
