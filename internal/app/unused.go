package app

// warnOfUnused tells of settings that were given for a run, and that its plan leaves with no effect.
func (p *Prepared) warnOfUnused() {
	if p.Environment.Layers != nil && p.job.Provider == nil {
		p.app.Log.Warn().Msg("the run needs no Environment, so the parameters that were given for one are not used")
	}
}
