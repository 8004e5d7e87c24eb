// PLUGIN_ID is a Paddock Analyzer.
//
// To ask the judge model, ask for "model" in manifest.json and use [guest.Send].
package main

import (
	"context"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// analyzer's fields are the parameters in manifest.json.
type analyzer struct {
	Words string `json:"words"`
}

func init() { guest.RegisterAnalyzer(&analyzer{}) }
func main() {}

// Analyze reads one finished trial.
func (a *analyzer) Analyze(ctx context.Context, r abi.Review) (found abi.Findings, err error) {
	for _, step := range r.Steps {
		// A text is a handle, whose bytes stay in the host until they are read.
		text, err := guest.Read(ctx, step.Text)
		if err != nil {
			return found, err
		}
		if step.Source == "agent" && strings.Contains(text, a.Words) {
			found.Findings = append(found.Findings, abi.Finding{Name: "said_words", Step: step.Step, Detail: a.Words})
		}
	}
	return found, nil
}
