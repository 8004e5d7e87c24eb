package serve

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/eval"
	"github.com/paddock-run/paddock/internal/results"
)

// Offer is what clients may evaluate. The zero Offer allows nothing.
type Offer struct {
	// All is for a server whose one client is its operator. That may set whatever the command can.
	All bool
	// Benchmarks and Harnesses are as a client names them, and Models are base URLs.
	Benchmarks, Harnesses, Models []string
	// Environment is that of every trial, unless the client may choose.
	Environment config.Choice
}

// settings are the flags of "paddock run".
type settings struct {
	Benchmark        string         `json:"benchmark"`
	BenchmarkParams  map[string]any `json:"benchmark_params"`
	Harness          string         `json:"harness"`
	HarnessParams    map[string]any `json:"harness_params"`
	Env              string         `json:"env"`
	EnvParams        map[string]any `json:"env_params"`
	Model            string         `json:"model"`
	ModelParams      map[string]any `json:"model_params"`
	ModelSettings    map[string]any `json:"model_settings"`
	ModelBaseURL     *string        `json:"model_base_url"`
	ModelAPIProtocol *string        `json:"model_api_protocol"`
	ModelAPIKey      *string        `json:"model_api_key"`
	JudgeModel       string         `json:"judge_model"`

	Attempts      int      `json:"attempts"`
	Concurrency   int      `json:"concurrency"`
	Retries       *int     `json:"retries"`
	Warm          int      `json:"warm"`
	Shard         string   `json:"shard"`
	Rerun         []string `json:"rerun"`
	Keep          string   `json:"keep"`
	Save          string   `json:"save"`
	MaxRunTokens  int64    `json:"max_run_tokens"`
	MaxRunCostUSD float64  `json:"max_run_cost_usd"`
	Out           string   `json:"out"`
}

// runsDir holds the run directories of clients who may not choose where.
const runsDir = "runs"

func denied(format string, args ...any) error {
	return abi.Errorf(abi.Denied, "this server does not offer "+format, args...)
}

// check refuses what it can before any plugin is started.
func (o *Offer) check(s *settings) error {
	switch {
	case o.All:
	case !slices.Contains(o.Benchmarks, s.Benchmark):
		return denied("the benchmark %.100q; its operator allows one with --allow-benchmark", s.Benchmark)
	case s.Harness != "" && !slices.Contains(o.Harnesses, s.Harness):
		return denied("the harness %.100q; its operator allows one with --allow-harness", s.Harness)
	case s.Env != "" || s.EnvParams != nil || s.Keep != "":
		return denied("env, env_params or keep: sandboxes are as its operator has set them")
	case s.Out != "" && (s.Out != filepath.Base(s.Out) || strings.HasPrefix(s.Out, ".") || s.Out == "/"):
		return denied("a path as out; give a name, for a directory under its own %q", runsDir)
	}
	return nil
}

// checkModels refuses a run that could call an address which is not offered, however that was come by.
func (o *Offer) checkModels(p *eval.Prepared) error {
	for _, client := range p.Models() {
		same := func(url string) bool { return strings.TrimRight(url, "/") == strings.TrimRight(client.BaseURL, "/") }
		if !o.All && !slices.ContainsFunc(o.Models, same) {
			return denied("the address of the model %.100q; its operator allows one with --allow-model-url",
				client.Model)
		}
	}
	return nil
}

// request turns a client's settings into what the command would make of them.
func (o *Offer) request(s *settings) (req eval.Request, err error) {
	if err := o.check(s); err != nil {
		return req, err
	}
	var errs []error
	layers := func(field string, values map[string]any, isChecked bool) []config.Layer {
		if len(values) == 0 {
			return nil
		}
		l, err := config.Values(field, values)
		errs = append(errs, err)
		if !o.All && !isChecked {
			l = l.Remote()
		}
		l.Literal = !o.All
		return []config.Layer{l}
	}
	address, params := map[string]any{}, map[string]any{}
	for name, value := range map[string]*string{
		"base_url": s.ModelBaseURL, "api_protocol": s.ModelAPIProtocol, "api_key": s.ModelAPIKey,
	} {
		if value != nil {
			address[name] = *value
		}
	}
	if s.ModelParams != nil {
		params["params"] = s.ModelParams
	}
	req = eval.Request{
		Benchmark:   config.Choice{Ref: s.Benchmark, Layers: layers("benchmark_params", s.BenchmarkParams, false)},
		Harness:     config.Choice{Ref: s.Harness, Layers: layers("harness_params", s.HarnessParams, false)},
		Environment: o.Environment, Judge: config.Choice{Ref: s.JudgeModel},
		Model: config.Choice{Ref: s.Model, Layers: slices.Concat(layers("model_settings", s.ModelSettings, false),
			layers("the request", address, true), layers("model_params", params, false))},
		Attempts: s.Attempts, Concurrency: s.Concurrency, Retries: *cmp.Or(s.Retries, new(2)), Warm: s.Warm,
		Rerun: s.Rerun, Keep: s.Keep, Save: s.Save, MaxTokens: s.MaxRunTokens, MaxCostUSD: s.MaxRunCostUSD, Out: s.Out,
	}
	if s.Env != "" && s.Env != o.Environment.Ref {
		req.Environment = config.Choice{Ref: s.Env}
	}
	req.Environment.Layers = slices.Concat(req.Environment.Layers, layers("env_params", s.EnvParams, false))
	if !o.All && s.Out != "" {
		req.Out = filepath.Join(runsDir, s.Out)
	}
	req.Shard, err = results.ParseShard(s.Shard)
	return req, errors.Join(append(errs, err, req.Check())...)
}
