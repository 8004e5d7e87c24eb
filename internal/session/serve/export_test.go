package serve

import (
	"maps"
	"slices"

	"github.com/paddock-run/paddock/internal/session"
)

// Routes returns the patterns that are served.
func Routes() []string {
	s := server{Options: Options{Sessions: new(session.Manager)}}
	return slices.Sorted(maps.Keys(s.routes()))
}
