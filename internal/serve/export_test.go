package serve

import (
	"maps"
	"slices"
)

// Routes returns the patterns that are served.
func Routes() []string { return slices.Sorted(maps.Keys(new(server).routes())) }
