package runner

import (
	"context"
	"io/fs"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/base/machine"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/tools"
)

// caller serves one plugin's requests during one call of a try.
type caller struct {
	try    *try
	plugin *plugin.Running
	live   liveCommands
	mcp    mcpTools
}

// call makes a call with the requests that the plugin is granted in a trial.
func (y *try) call(ctx context.Context, p *plugin.Running, method string, in, out any) error {
	c, m := &caller{try: y, plugin: p}, make(wire.Mux, 16)
	wire.Do(m, abi.RequestSave, y.files.save)
	if p.Server.Grant.Has(abi.CapSandbox) {
		wire.Handle(m, abi.RequestSandboxInfo, c.info)
		wire.Handle(m, abi.RequestSandboxExec, c.exec)
		wire.Do(m, abi.RequestSandboxUpload, c.upload)
		wire.Handle(m, abi.RequestSandboxDownload, c.download)
		wire.Do(m, abi.RequestSandboxCopy, c.copyIn)
		wire.Do(m, abi.RequestSandboxCollect, c.collect)
		wire.Handle(m, abi.RequestSandboxTool, c.tool)
		wire.Do(m, abi.RequestSandboxKeepShell, c.keepShell)
		wire.Handle(m, abi.RequestSandboxStart, c.start)
		wire.Do(m, abi.RequestSandboxFeed, c.live.feed)
		wire.Handle(m, abi.RequestSandboxFollow, c.live.follow)
		wire.Handle(m, abi.RequestSandboxStop, c.live.stop)
		if method == abi.CallRun {
			wire.Handle(m, abi.RequestMCPTools, c.listMCPTools)
			wire.Handle(m, abi.RequestMCPServers, c.listMCPServers)
		}
		if p == y.job.Benchmark {
			wire.Do(m, abi.RequestSandboxTransfer, c.transfer)
			wire.Do(m, abi.RequestSandboxDestroy, c.destroy)
		}
	}
	if p.Server.Grant.Has(abi.CapSolution) && method == abi.CallRun {
		wire.Handle(m, abi.RequestSolve, c.solve)
	}
	run := func(ctx context.Context) error {
		defer c.live.stopAll()
		defer c.mcp.close()
		defer y.bridge.Store(nil)
		return p.Call(ctx, method, in, out, m)
	}
	if models := y.transcript.handle(m, p); models != nil && method == abi.CallRun {
		return models.takeTurn(ctx, out.(*abi.Answer), run)
	}
	return run(ctx)
}

// use runs f on a sandbox as the plugin may see it.
func (c *caller) use(name string, f func(*sandbox.Box) error) error {
	if c.plugin == c.try.job.Harness && name != "" {
		return abi.Errorf(abi.Denied, "a Harness can reach only the agent's sandbox, and not %.60q", name)
	}
	if service, ok := strings.CutPrefix(name, abi.ServicePrefix); ok {
		return c.useService(service, f)
	}
	if name == "" {
		if err := c.try.admit(); err != nil {
			return err
		}
	}
	box, err := c.try.box(name)
	if err == nil && name == "" {
		err = c.try.beforeUse(box)
	}
	if err != nil {
		return err
	}
	if s := c.try.remaining[0]; c.plugin == c.try.job.Harness && s.phase == results.PhaseAgent {
		box = box.As(c.try.task.Steps[s.step].User)
	}
	defer machine.Check()
	return c.try.watch(f(box))
}

func (c *caller) info(_ context.Context, req abi.SandboxName) (info abi.SandboxInfo, err error) {
	err = c.use(req.Sandbox, func(box *sandbox.Box) error {
		info = abi.SandboxInfo{Workspace: box.Workspace, Features: c.try.job.Provider.Features}
		return nil
	})
	return info, err
}

func (c *caller) exec(ctx context.Context, req abi.SandboxExec) (abi.ExecResult, error) {
	return c.run(ctx, req, line.Options{})
}

func (c *caller) run(ctx context.Context, req abi.SandboxExec, o line.Options) (res abi.ExecResult, err error) {
	secrets, err := c.plugin.Server.Reveal(req.SecretEnv)
	if err != nil {
		return res, err
	}
	c.hearCommand(&req.Command)
	err = c.use(req.Sandbox, func(box *sandbox.Box) (err error) {
		if box.User != "" { // the agent cannot choose another
			req.Command.User = ""
		}
		res, err = box.Run(ctx, sandbox.WithSecrets(req.Command, secrets), o)
		return err
	})
	c.noteKill(req.Sandbox, res.ExitCode == exitKilled)
	if c.plugin == c.try.job.Benchmark {
		c.try.saw(res)
	}
	return res, err
}

// exitKilled is the status of a command that ended by KILL, as one does for want of memory.
const exitKilled = 128 + 9

func (c *caller) noteKill(name string, killed bool) {
	if s, err := c.try.slot(name); killed && err == nil {
		s.sawKill.Store(true)
	}
}

func (c *caller) upload(ctx context.Context, req abi.SandboxUpload) error {
	for _, file := range req.Files {
		c.hear(file.Data)
	}
	return c.use(req.Sandbox, func(box *sandbox.Box) error { return box.Upload(ctx, req.Files...) })
}

func (c *caller) download(ctx context.Context, req abi.SandboxDownload) (content abi.Data, err error) {
	err = c.use(req.Sandbox, func(box *sandbox.Box) (err error) {
		content, err = box.Download(ctx, req.Path, req.MaxBytes)
		return err
	})
	return content, err
}

func (c *caller) copyIn(ctx context.Context, req abi.SandboxCopy) error {
	return c.plugin.Server.Read(req.Source, func(fsys fs.FS, name string) error {
		return c.use(req.Sandbox, func(box *sandbox.Box) error {
			source := sandbox.Source{FS: fsys, Name: name, Path: req.Source}
			if req.Omit != nil || req.Follow != nil {
				// With no Path, since shared storage would give the directory as it is.
				source = sandbox.Source{FS: archive.Select(fsys, name, req.Omit, req.Follow), Name: name}
			}
			if c.plugin == c.try.job.Benchmark {
				box = box.As(req.User)
			}
			c.hearTree(ctx, fsys, name)
			return box.CopyIn(ctx, source, req.Path)
		})
	})
}

func (c *caller) collect(ctx context.Context, req abi.SandboxCollect) error {
	if err := checkName(req.As); err != nil {
		return err
	}
	return c.use(req.Sandbox, func(box *sandbox.Box) error {
		err := box.CopyOut(ctx, sandbox.Take{Path: req.Path, Exclude: req.Exclude}, c.try.files.path(req.As),
			secret.Reader)
		if err == nil {
			c.try.files.used.Store(true)
			c.try.files.claim(req.As)
		}
		return c.try.files.unlessFull(err)
	})
}

func (c *caller) transfer(ctx context.Context, req abi.SandboxTransfer) error {
	return c.use(req.From, func(from *sandbox.Box) error {
		return c.use(req.To, func(to *sandbox.Box) error {
			take := sandbox.Take{Path: req.Path, Exclude: req.Exclude}
			if req.Confine {
				return from.As(req.User).CopyConfined(ctx, take, to.As(req.User))
			}
			return from.As(req.User).CopyTo(ctx, take, to.As(req.User))
		})
	})
}

func (c *caller) destroy(ctx context.Context, req abi.SandboxName) error {
	s, err := c.try.slot(req.Sandbox)
	if err == nil && (c.try.job.Keep == "" && !c.try.visiting || c.try.isControl) {
		c.try.dismiss(ctx, s)
	}
	return err
}

func (c *caller) tool(ctx context.Context, call abi.Part) (result abi.Message, err error) {
	result, isForeign, err := c.callMCP(ctx, call)
	if !isForeign {
		err = c.use("", func(box *sandbox.Box) (err error) {
			box = box.As(box.User)
			box.KeepsShell = c.try.transcript.keepsShell.Load()
			result, err = tools.Answer(ctx, box, call)
			return err
		})
	}
	if err == nil && c.plugin == c.try.job.Harness {
		c.try.transcript.observe(result)
	}
	return result, err
}

func (c *caller) keepShell(context.Context, abi.Empty) error {
	c.try.transcript.keepsShell.Store(true)
	return nil
}

func (c *caller) solve(ctx context.Context, _ abi.Empty) (answer abi.Answer, err error) {
	c.try.solved.Store(true)
	err = c.try.call(ctx, c.try.job.Benchmark, abi.CallSolve, c.try.brief(c.try.remaining[0]), &answer)
	return answer, err
}
