package eval

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
)

// Export checks the runs' settings, and returns a launch file for another machine
// that includes what the config files add to them. It starts no plugin and reads
// no data set, since those need only be there.
func (l Launch) Export(e *Evaluator, exporter *config.Exporter) ([]byte, error) {
	c, err := e.Plugins.Config()
	if err != nil {
		return nil, err
	}
	var requests []exportedRequest
	for _, r := range l {
		e.unalias(c, &r.Request)
		x := &export{evaluator: e, config: c, Exporter: exporter}
		if r.Environment.Ref == "" && r.Environment.Layers != nil {
			x.err = abi.Errorf(abi.BadSettings,
				"the environment has settings but no id, and none can be chosen for another machine")
		}
		requests = append(requests, exportedRequest{
			r.Name, x.plugin(abi.Benchmark, r.Benchmark), x.plugin(abi.Harness, r.Harness),
			x.plugin(abi.Environment, r.Environment), x.model(r.Model), x.judge(e.beside(r.Request, r.Judge)),
			r.Attempts,
			r.Concurrency,
		})
		r.Err = errors.Join(x.err, c.CheckInheritance(r.listed))
	}
	if err := l.Err(); err != nil {
		return nil, err
	}
	return json.MarshalIndent(map[string]any{"format": config.Format, "requests": requests}, "", "  ")
}

type exportedRequest struct {
	Name        string         `json:"name"`
	Benchmark   map[string]any `json:"benchmark"`
	Harness     map[string]any `json:"harness"`
	Environment map[string]any `json:"environment,omitempty"`
	Model       map[string]any `json:"model,omitempty"`
	Judge       map[string]any `json:"judge,omitempty"`
	Attempts    int            `json:"attempts,omitempty"`
	Concurrency int            `json:"concurrency,omitempty"`
}

// export makes the blocks of one request, and collects their errors.
type export struct {
	*config.Exporter
	evaluator *Evaluator
	config    *config.Config
	err       error
}

func (x *export) block(id string, settings map[string]any, err error) map[string]any {
	if err != nil {
		x.err = errors.Join(x.err, err)
		return nil
	}
	settings["id"] = id
	return settings
}

// named leaves the fetching to the other machine.
func (x *export) named(d *config.Definition, choice config.Choice, err error) map[string]any {
	if err == nil && !d.IsBuiltin() {
		err = abi.Errorf(abi.BadSettings, "a launch cannot carry definitions.%s; name its plugin and files", d.Name)
	}
	if err != nil {
		return x.block("", nil, err)
	}
	p, err := x.evaluator.Plugins.Catalog.Find(abi.Benchmark, d.Plugin)
	if err != nil {
		return x.block("", nil, err)
	}
	settings, err := x.Plugin(x.config, p.Under(d), choice.Layers)
	return x.block(d.Name, settings, err)
}

func (x *export) plugin(kind abi.Kind, choice config.Choice) map[string]any {
	if choice.Ref == "" {
		return nil
	}
	if kind == abi.Benchmark {
		if d, err := x.evaluator.Plugins.Definition(choice.Ref); d != nil || err != nil {
			return x.named(d, choice, err)
		}
	}
	p, err := x.evaluator.Plugins.Catalog.Find(kind, choice.Ref)
	if err != nil {
		return x.block("", nil, err)
	}
	id := p.ID
	if !p.IsBuiltin() {
		id = x.Move(p.Path)
		x.evaluator.Log.Warn().Msgf("the %s is not built in, so it needs a grant wherever it runs", p)
	}
	settings, err := x.Plugin(x.config, &p.Manifest, choice.Layers)
	others, _ := settings["other_models"].([]any)
	for _, name := range others {
		if x.config.Layers("models", fmt.Sprint(name)) != nil {
			err = abi.Errorf(abi.BadSettings, "other_models: a launch cannot carry the settings under models.%s", name)
		}
	}
	return x.block(id, settings, err)
}

func (x *export) model(choice config.Choice) map[string]any {
	if choice.Ref == "" {
		return nil
	}
	settings, err := x.Model(x.config, choice)
	return x.block(choice.Ref, settings, err)
}

// judge gives its block a setting. One with none is reached as the agent's block
// says, which now holds more than it did.
func (x *export) judge(choice config.Choice) map[string]any {
	block := x.model(choice)
	if len(block) == 1 {
		block["model"] = choice.Ref
	}
	return block
}
