package main

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/host"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// addModels declares the flags for both models, and for their budget.
func addModels(cmd *cobra.Command, e *host.Evaluation) {
	addModel(cmd, &e.Model)
	cmd.Flags().StringVar(&e.Judge.Name, "judge-model", "", "the `model` that grades tasks that have a rubric")
	addBudget(cmd, e)
}

// addModel declares the flags that say how MODEL is reached and asked.
func addModel(cmd *cobra.Command, model *host.Choice) {
	// An empty value is refused, not dropped: a shell variable that was unset must not send the
	// tasks to a vendor.
	setting := func(flag, format, usage string) {
		parse := func(value string) (host.Override, error) {
			quoted, err := json.Marshal(value)
			return host.Override{Value: fmt.Sprintf(format, quoted), IsMap: true}, err
		}
		cmd.Flags().Var(&override{model, parse, "--" + flag}, flag, usage)
	}
	protocols := []string{abi.ProtocolOpenAI, abi.ProtocolResponses, abi.ProtocolAnthropic}
	setting("model-base-url", `{"base_url": %s}`, "the model server's `URL`, such as http://localhost:8000/v1")
	setting("model-api-protocol", `{"api_protocol": %s}`,
		"the `protocol` that it speaks: "+strings.Join(protocols, ", "))
	setting("model-api-key-env", `{"api_key": {"env": %s}}`, "the `variable` that holds its key")
	setting("model-api-key", `{"api_key": %s}`, "its `key`, or '${VARIABLE}'; other users can see a command line")
	complete(cmd, "model-api-protocol", protocols...)
	maps, pairs := &override{choice: model, parse: mapUnder("params")}, &override{choice: model, parse: modelAssignment}
	addOverrides(cmd, "model", "model", maps, pairs, func([]string) config.Schema { return config.Models.Schema() })
}

// modelAssignment takes a key that is no setting of a model's, such as temperature, for a field
// of its requests. A slip in base_url must not become one, and so send the tasks to a vendor.
func modelAssignment(pair string) (host.Override, error) {
	o, err := assignment(pair)
	name, _, _ := strings.Cut(o.Key, ".")
	settings := config.Models.Schema().Properties()
	if name == "" || slices.Contains(settings, name) {
		return o, err
	}
	if meant, ok := text.Nearest(name, settings); ok {
		return o, usage("-M %s: did you mean %s? For a field of the requests, write params.%[1]s", name, meant)
	}
	o.Key = "params." + o.Key
	return o, err
}

func addBudget(cmd *cobra.Command, e *host.Evaluation) {
	flags := cmd.Flags()
	flags.Int64Var(&e.MaxTokens, "max-run-tokens", 0, "stop once the models have used this many `tokens`")
	flags.Float64Var(&e.MaxCostUSD, "max-run-cost-usd", 0, "stop once the models have cost this many `dollars`")
}

func checkBudget(cmd *cobra.Command, e *host.Evaluation) error {
	switch changed := cmd.Flags().Changed; {
	case changed("max-run-tokens") && e.MaxTokens < 1:
		return usage("--max-run-tokens must be at least 1")
	case changed("max-run-cost-usd") && (!(e.MaxCostUSD > 0) || math.IsInf(e.MaxCostUSD, 0)):
		return usage("--max-run-cost-usd must be more than 0")
	}
	return nil
}
