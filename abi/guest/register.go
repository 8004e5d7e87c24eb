package guest

import (
	"context"

	"github.com/paddock-run/paddock/abi"
)

// Environment adapts a sandbox provider. See [abi.CallCreate] for the contract.
// It must also be a [Streamer] or an [Execer]. The interfaces that follow those are
// optional, and go with features in the manifest.
type Environment interface {
	Create(context.Context, abi.SandboxSpec) (abi.Sandbox, error)
	Destroy(context.Context, abi.Handle) error
	List(context.Context, abi.Selector) (abi.Sandboxes, error)
}

// Streamer gives [abi.FeatureStream].
type Streamer interface {
	Stream(context.Context, abi.Exec) (abi.ExecResult, error)
}

// Execer answers [abi.CallExec].
type Execer interface {
	Exec(context.Context, abi.Exec) (abi.ExecResult, error)
}

// FileMover answers [abi.CallUpload] and [abi.CallDownload].
type FileMover interface {
	Upload(context.Context, abi.Upload) error
	Download(context.Context, abi.Download) (abi.Data, error)
}

// Prober answers [abi.CallProbe].
type Prober interface {
	Probe(context.Context) (abi.Probe, error)
}

// Salvager answers [abi.CallSalvage].
type Salvager interface {
	Salvage(context.Context, abi.Download) (abi.Data, error)
}

// Inspector answers [abi.CallInspect].
type Inspector interface {
	Inspect(context.Context, abi.Handle) (abi.Condition, error)
}

// Resolver answers [abi.CallResolve].
type Resolver interface {
	Resolve(context.Context, abi.Image) (abi.Image, error)
}

// ImageDeleter answers [abi.CallDeleteImage].
type ImageDeleter interface {
	DeleteImage(context.Context, abi.Image) error
}

// Builder gives [abi.FeatureBuilds].
type Builder interface {
	Build(context.Context, abi.Build) (abi.Image, error)
}

// NetworkSetter gives [abi.FeatureSetNetwork].
type NetworkSetter interface {
	SetNetwork(context.Context, abi.SetNetwork) error
}

// Renewer gives [abi.FeatureRenew].
type Renewer interface {
	Renew(context.Context, abi.Renew) error
}

// Pauser gives [abi.FeaturePause].
type Pauser interface {
	Pause(context.Context, abi.Handle) error
	Resume(context.Context, abi.Handle) error
}

// Snapshotter gives [abi.FeatureSnapshots].
type Snapshotter interface {
	Snapshot(context.Context, abi.Handle) (abi.Snapshot, error)
	DeleteSnapshot(context.Context, abi.Snapshot) error
}

// VolumeDeleter goes with [abi.FeatureVolumes].
type VolumeDeleter interface {
	DeleteVolume(context.Context, abi.Volume) error
}

// SharedCopier gives [abi.FeatureSharedStorage].
type SharedCopier interface {
	CopyShared(context.Context, abi.CopyShared) (abi.Copied, error)
}

// RegisterEnvironment makes env, a pointer, the plugin.
func RegisterEnvironment(env Environment) {
	register(env)
	handle(abi.CallCreate, env.Create)
	handle(abi.CallDestroy, noResult(env.Destroy))
	handle(abi.CallList, env.List)
	if e, ok := env.(Streamer); ok {
		handle(abi.CallStream, e.Stream)
	}
	if e, ok := env.(Execer); ok {
		handle(abi.CallExec, e.Exec)
	}
	if e, ok := env.(FileMover); ok {
		handle(abi.CallUpload, noResult(e.Upload))
		handle(abi.CallDownload, e.Download)
	}
	if e, ok := env.(Prober); ok {
		handle(abi.CallProbe, func(ctx context.Context, _ abi.Empty) (abi.Probe, error) { return e.Probe(ctx) })
	}
	if e, ok := env.(Salvager); ok {
		handle(abi.CallSalvage, e.Salvage)
	}
	if e, ok := env.(Inspector); ok {
		handle(abi.CallInspect, e.Inspect)
	}
	if e, ok := env.(Resolver); ok {
		handle(abi.CallResolve, e.Resolve)
	}
	if e, ok := env.(ImageDeleter); ok {
		handle(abi.CallDeleteImage, noResult(e.DeleteImage))
	}
	if e, ok := env.(Builder); ok {
		handle(abi.CallBuild, e.Build)
	}
	if e, ok := env.(NetworkSetter); ok {
		handle(abi.CallSetNetwork, noResult(e.SetNetwork))
	}
	if e, ok := env.(Renewer); ok {
		handle(abi.CallRenew, noResult(e.Renew))
	}
	if e, ok := env.(Pauser); ok {
		handle(abi.CallPause, noResult(e.Pause))
		handle(abi.CallResume, noResult(e.Resume))
	}
	if e, ok := env.(Snapshotter); ok {
		handle(abi.CallSnapshot, e.Snapshot)
		handle(abi.CallDeleteSnapshot, noResult(e.DeleteSnapshot))
	}
	if e, ok := env.(VolumeDeleter); ok {
		handle(abi.CallDeleteVolume, noResult(e.DeleteVolume))
	}
	if e, ok := env.(SharedCopier); ok {
		handle(abi.CallCopyShared, e.CopyShared)
	}
}

// Benchmark lists tasks and grades them. See [abi.CallTasks] for the contract.
type Benchmark interface {
	Tasks(context.Context, abi.TaskQuery) (abi.TaskPage, error)
	Verify(context.Context, abi.Trial) (abi.Verdict, error)
}

// Preparer is a Benchmark whose steps may say Prepare.
type Preparer interface {
	Prepare(context.Context, abi.Trial) error
}

// Solver is a Benchmark that has reference solutions.
type Solver interface {
	Solve(context.Context, abi.Trial) (abi.Answer, error)
}

// RegisterBenchmark makes b, a pointer, the plugin.
func RegisterBenchmark(b Benchmark) {
	register(b)
	handle(abi.CallTasks, b.Tasks)
	handle(abi.CallVerify, b.Verify)
	if p, ok := b.(Preparer); ok {
		handle(abi.CallPrepare, noResult(p.Prepare))
	}
	if s, ok := b.(Solver); ok {
		handle(abi.CallSolve, s.Solve)
	}
}

// Harness is, or drives, the agent. See [abi.CallRun] for the contract.
type Harness interface {
	Run(context.Context, abi.Assignment) (abi.Answer, error)
}

// Planner gives [abi.FeaturePlan].
type Planner interface {
	Plan(context.Context, abi.PlanQuery) (abi.Plan, error)
}

// Installer gives [abi.FeatureSetup].
type Installer interface {
	Setup(context.Context) error
}

// Launcher gives [abi.FeatureProgram].
type Launcher interface {
	Needs() abi.Program
}

// RegisterHarness makes h, a pointer, the plugin.
func RegisterHarness(h Harness) {
	register(h)
	handle(abi.CallRun, h.Run)
	if p, ok := h.(Planner); ok {
		handle(abi.CallPlan, p.Plan)
	}
	if l, ok := h.(Launcher); ok {
		handle(abi.CallProgram, func(context.Context, abi.Empty) (abi.Program, error) { return l.Needs(), nil })
	}
	if i, ok := h.(Installer); ok {
		handle(abi.CallSetup, noResult(func(ctx context.Context, _ abi.Empty) error { return i.Setup(ctx) }))
	}
}

// Analyzer reads finished trials. See [abi.CallAnalyze] for the contract.
type Analyzer interface {
	Analyze(context.Context, abi.Review) (abi.Findings, error)
}

// RegisterAnalyzer makes a, a pointer, the plugin.
func RegisterAnalyzer(a Analyzer) {
	register(a)
	handle(abi.CallAnalyze, a.Analyze)
}

// Validator is a plugin of any kind that answers [abi.CallValidate].
type Validator interface {
	Validate(context.Context) []abi.Problem
}

// Scratch returns the plugin's private directory on the host.
func Scratch() string { return instance.scratch }

// Cache is Scratch for what can be made again.
func Cache() string { return instance.cache }

func register(plugin any) {
	instance.plugin = plugin
	if v, ok := plugin.(Validator); ok {
		handle(abi.CallValidate, func(ctx context.Context, _ abi.Empty) (abi.Validation, error) {
			return abi.Validation{Problems: v.Validate(ctx)}, nil
		})
	}
}

func handle[In, Out any](method string, f func(context.Context, In) (Out, error)) {
	instance.handlers[method] = func(ctx context.Context, body []byte) (any, error) {
		var in In
		if err := decode(body, &in); err != nil {
			return nil, abi.Errorf(abi.Invalid, "%s: %v", method, err)
		}
		return f(ctx, in)
	}
}

func noResult[In any](f func(context.Context, In) error) func(context.Context, In) (abi.Empty, error) {
	return func(ctx context.Context, in In) (abi.Empty, error) { return abi.Empty{}, f(ctx, in) }
}
