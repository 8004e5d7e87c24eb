// Command paddock evaluates AI agents in sandboxes, and lends agents sandboxes of their own.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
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
	// app is set once the flags are parsed.
	app *app.App
	// stdout masks secrets. Results go there, and all else to stderr.
	stdout io.Writer
	stderr *terminal

	configFiles    []string
	verbose, trace bool
}

// commands are the subcommands, each in a file of its own.
func (c *cli) commands() []*cobra.Command {
	return []*cobra.Command{
		c.runCommand(), c.launchCommand(), c.checkCommand(), c.reportCommand(), c.compareCommand(), c.mergeCommand(),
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
	flags.StringArrayVar(&c.configFiles, "config", nil, "read this `file` instead of ./paddock.yaml; each further one is laid over it")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "log more")
	flags.BoolVar(&c.trace, "trace", false, "log every message to and from a plugin, with its time")
	root.AddCommand(c.commands()...)
	explainMistakes(root)

	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		parsed = true
		o := app.Options{Builtins: plugins.Builtin, Log: c.stderr.logger(c.verbose, c.trace), Confirm: c.stderr.confirmer(ctx)}
		if slices.Contains(c.configFiles, "") {
			return usage("--config is empty")
		} else if c.configFiles != nil {
			o.ConfigFile, o.Overlays = c.configFiles[0], c.configFiles[1:]
		}
		c.app = app.New(o)
		return refuseEmptyFlags(cmd)
	}
	cmd, err := root.ExecuteContextC(ctx)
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
	if err != nil {
		c.stderr.println("paddock: " + text.Safe(err.Error()))
	}
	return status
}
