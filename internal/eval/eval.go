// Package eval evaluates agents: it checks a request, plans its trials and carries them out,
// alone or among those of a launch or a check. Of the other layers, it may import sandbox, model,
// results and those below.
package eval

import (
	"net/http"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval/runner"
	"github.com/paddock-run/paddock/internal/model"
	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/results"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Evaluator is what one user's runs share. It is safe for concurrent use.
type Evaluator struct {
	Plugins   *plugin.Loader
	Providers *sandbox.Providers
	Models    *model.Clients
	// Transport and Getenv are for fetching data sets.
	Transport func() (*http.Transport, error)
	Getenv    func(string) string
	// Version is Paddock's, for run.json.
	Version string
	Log     zerolog.Logger
}

// Request describes a run.
type Request struct {
	// If Environment has no Ref and the run needs one, it is the first of the defaults that
	// works here and can serve the run.
	Benchmark, Harness, Environment config.Choice
	// Model is the agent's, and Judge the one that grades. If Judge has no address, protocol
	// or key, here or in a config file, it is reached as Model's layers say.
	Model, Judge config.Choice
	// MaxTokens and MaxCostUSD are the budget of the trials that are still to be made. Zero is no limit.
	MaxTokens  int64
	MaxCostUSD float64

	// These are as for [runner.Job], but a Concurrency of zero is 4, or one for each core.
	Attempts, Concurrency, Retries, Warm int
	Shard                                results.Shard
	Rerun                                []string
	Keep                                 string
	// Save is as for [results.Run]. Empty is [results.SaveChanges].
	Save string
	// Regrade, if set, is a run whose saved work is to be graded again. That run's own choices then lie under
	// these, which need no Ref, and no Harness or agent's model is used.
	Regrade string
	// Out is the run directory. If it is empty, a new one is made under Root, or else under "runs".
	Out, Root string

	// Started, if set, is told how many trials are due, and Recorded of each, perhaps of several at once.
	Started  func(due int)
	Recorded func(*results.Trial)

	// These are as for [runner.Job].
	only     map[string]bool
	onDemand bool
	together sandbox.Limiter
}

// Keeping returns the Keep of a Request.
func Keeping(all, failed bool) string {
	switch {
	case all:
		return runner.KeepAll
	case failed:
		return runner.KeepFailed
	}
	return ""
}

// Check refuses the numbers and words that are wrong for any run.
func (req *Request) Check() error {
	switch {
	case min(req.Attempts, req.Concurrency, req.Retries, req.Warm) < 0 || req.MaxTokens < 0 || !(req.MaxCostUSD >= 0):
		return abi.Errorf(abi.BadSettings, "counts and limits cannot be negative")
	case req.Concurrency > config.MaxConcurrency:
		return abi.Errorf(abi.BadSettings, "concurrency must be from 1 to %d", config.MaxConcurrency)
	case req.Keep != "" && req.Keep != runner.KeepAll && req.Keep != runner.KeepFailed:
		return abi.Errorf(abi.BadSettings, "keep must be failed or all")
	}
	return nil
}
