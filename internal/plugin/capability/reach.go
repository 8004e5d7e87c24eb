package capability

// ReachesHost reports whether any origin, path, program or variable is granted.
func (g *Grant) ReachesHost() bool {
	return len(g.origins)+len(g.roots)+len(g.programs)+len(g.variables) > 0
}
