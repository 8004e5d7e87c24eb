package app

import (
	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/results/stats"
)

// checkUnused tells of settings that were given for a run, and that its plan leaves with
// no effect. It fails if that would send the prompts elsewhere than the user meant.
func (p *Prepared) checkUnused() error {
	if p.Environment.Layers != nil && p.job.Provider == nil {
		p.app.Log.Warn().Msg("the run needs no Environment, so the parameters that were given for one are not used")
	}
	if image := p.job.OutrankedImage(p.Plan); image != "" {
		p.app.Log.Warn().Msgf("a task's own image comes first, so %s is not used for %d of %s; "+
			"to override theirs, set the Benchmark's image_template", image, p.Plan.OwnImages, stats.Count(len(p.Plan.Tasks), "task"))
	}
	if m := p.job.Models; m.ForProgram && m.Agent != nil && len(m.Agent.Params)+len(m.Agent.Headers) > 0 {
		p.app.Log.Warn().Msgf("the program of the %s makes its own requests, so the model's params and headers are not used; "+
			"set them in the program's own settings", p.job.Harness)
	}
	agent := p.Models.Agent
	if p.job.Models.ForProgram && agent.Ref == "" && agent.Layers != nil && p.Models.Judge.Ref == "" {
		return abi.Errorf(abi.BadSettings, "a model has settings but no name, so the program of the %s would call its own; "+
			"name one after the harness, or as model in a launch file, where \"model: null\" means the program's own", p.job.Harness)
	}
	return nil
}
