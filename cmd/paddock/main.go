// Command paddock evaluates AI agents in sandboxes, and lends agents sandboxes of their own.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/app"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/plugins"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitErrorRate   = 3
	exitInterrupted = 130
)

// exit ends the command with a status, and says why unless reason is nil.
type exit struct {
	status int
	reason error
}

func (e exit) Error() string { return fmt.Sprint(e.reason) }

// cli is what every command shares.
type cli struct {
	// These are set once the flags are parsed. The commands run, launch and session use only
	// the host that open returns, as any program could.
	open func() (*host.Host, error)
	app  *app.App
	log  zerolog.Logger
	// stdout masks secrets. Results go there, and all else to stderr.
	stdout io.Writer
	stderr *terminal

	configFiles    []string
	logFormat      string
	verbose, trace bool
}

// commands are the subcommands, each in a file of its own.
func (c *cli) commands() []*cobra.Command {
	return []*cobra.Command{
		c.initCommand(),
		c.runCommand(), c.launchCommand(), c.checkCommand(), c.reportCommand(), c.compareCommand(), c.mergeCommand(),
		c.regradeCommand(), c.shellCommand(), c.analyzeCommand(), c.viewCommand(), c.listCommand(),
		c.sessionCommand(), c.serveCommand(), c.configCommand(), c.pluginCommand(), c.doctorCommand(), c.gcCommand(),
	}
}

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		// Caught and dropped, it is not left ignored in the tasks' commands too.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	} else {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second signal ends the process at once, and "paddock gc" clears up.
	context.AfterFunc(ctx, stop)
	c := &cli{stdout: secret.Writer(os.Stdout), stderr: newTerminal(os.Stderr)}
	os.Exit(c.execute(ctx))
}

func (c *cli) execute(ctx context.Context) int {
	root := &cobra.Command{
		Use:           "paddock",
		Short:         "Evaluate AI agents in sandboxes, and lend agents sandboxes of their own",
		Version:       app.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	flags.StringArrayVar(&c.configFiles, "config", nil,
		"read this `file` instead of ./paddock.yaml; each further one is laid over it")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "log more")
	flags.BoolVar(&c.trace, "trace", false, "log every message to and from a plugin, with its time")
	flags.StringVar(&c.logFormat, "log-format", "text", "log as `text` for people, or as json")
	complete(root, "log-format", "text", "json")
	root.AddCommand(c.commands()...)
	explainMistakes(root)

	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		parsed = true
		return cmp.Or(c.setUp(ctx), refuseEmptyFlags(cmd))
	}
	cmd := root
	args, err := unaliasCommand(os.Args[1:])
	if err == nil {
		root.SetArgs(args)
		cmd, err = root.ExecuteContextC(ctx)
	}
	if c.app != nil {
		c.app.Providers.Close() // the rest goes with the process
	}
	status := exitFailed
	chosen, isChosen := errors.AsType[exit](err)
	switch {
	case err == nil:
		return 0
	case isChosen:
		status, err = chosen.status, chosen.reason
	case ctx.Err() != nil:
		status, err = exitInterrupted, errors.New("interrupted")
	case !parsed:
		status, err = exitUsage, fmt.Errorf("%w\nSee \"%s --help\"", err, cmd.CommandPath())
	case errors.Is(err, abi.BadSettings), errors.Is(err, abi.Unauthorized):
		status = exitUsage
	}
	if err != nil && c.logFormat == "json" && parsed {
		c.log.Error().Msg(err.Error())
	} else if err != nil {
		c.stderr.println("paddock: " + text.Safe(err.Error()))
	}
	return status
}

// setUp acts on the flags that every command has.
func (c *cli) setUp(ctx context.Context) error {
	level, logs := zerolog.InfoLevel, c.stderr.console()
	switch {
	case c.trace:
		level = zerolog.TraceLevel
	case c.verbose:
		level = zerolog.DebugLevel
	}
	if c.logFormat == "json" {
		logs, c.stderr.showsBar = c.stderr, false
	}
	zerolog.TimeFieldFormat = time.RFC3339Nano
	c.log = zerolog.New(secret.Writer(logs)).Level(level).With().Timestamp().Logger()
	confirm := c.stderr.confirmer(ctx)
	c.app = app.New(app.Options{
		Builtins: plugins.Builtin, ConfigFiles: c.configFiles, Log: c.log, Confirm: confirm,
		Defaults: defaultEnvironments,
	})
	c.open = func() (*host.Host, error) {
		return host.Open(host.Options{
			Overlays: c.configFiles, Log: logs, LogLevel: level.String(), Confirm: confirm,
			DefaultEnvironments: defaultEnvironments,
		})
	}
	switch {
	case c.logFormat != "text" && c.logFormat != "json":
		return usage("--log-format must be text or json")
	case slices.Contains(c.configFiles, ""):
		return usage("--config is empty")
	}
	return nil
}

// hosted makes a command of a function that uses the public API.
func (c *cli) hosted(run func(*cobra.Command, *host.Host, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		h, err := c.open()
		if err != nil {
			return err
		}
		return cmp.Or(run(cmd, h, args), h.Close())
	}
}
