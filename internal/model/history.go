package model

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-run/paddock/internal/base/wait"
)

// history is what a [Client] has seen of its server.
type history struct {
	// asking counts the requests under way, with those that wait for their turn.
	asking atomic.Int64
	// absent says that nothing took the connection, and no request has ever been answered.
	absent atomic.Bool
	// lost counts the trials that the server's failures have ended since its last reply,
	// and unfit those that were too large for it.
	lost, unfit atomic.Int64
	// down says how it was found to be down, if it has not answered since.
	down atomic.Pointer[error]
	// called says that a tool call has come, and asText counts those that came as text.
	called atomic.Bool
	asText atomic.Int64

	mu     sync.Mutex
	models []string
	advice sync.Once

	// checking is held during a check of the set-up, and guards what those have found.
	checking    *semaphore.Weighted
	toolsArrive bool
	// uncut is the size of a request that needs no check for being cut.
	uncut    int64
	hopeless error
}

// maxNames bounds the names that are kept of the models that answered, and maxName the length of one.
const (
	maxNames = 16
	maxName  = 200
)

// Answered notes a reply from the model of that name, which may be empty. It warns
// when the name changes, and returns it in a form that is fit to be stored.
func (c *Client) Answered(name string) string {
	c.proven.Store(true)
	c.seen.absent.Store(false)
	c.seen.lost.Store(0)
	c.seen.down.Store(nil)
	if name = brief(name); name == "" {
		return ""
	}
	name = string([]rune(name)[:min(len([]rune(name)), maxName)])

	c.seen.mu.Lock()
	defer c.seen.mu.Unlock()
	if earlier := c.seen.models; len(earlier) < maxNames && !slices.Contains(earlier, name) {
		c.seen.models = append(earlier, name)
		if earlier != nil {
			c.options.Log.Warn().Msgf("the model %s has changed within the run: %q answered before, and now %q",
				c.Model, earlier[0], name)
		}
	}
	return name
}

// adviseOnSampling warns, once, of the defaults of llama.cpp that params leave in force.
func (c *Client) adviseOnSampling() {
	c.seen.advice.Do(func() {
		fields := c.fields()
		if !isSet(fields[c.capName(fields)]) && !isSet(fields["n_predict"]) {
			c.options.Log.Warn().Msgf("the model %s has no max_tokens in its params, and llama.cpp by default lets a "+
				"reply that loops fill the window", c.Model)
		}
		if !isSet(fields["temperature"]) {
			c.options.Log.Warn().Msgf(
				"the model %s has no temperature in its params, and llama.cpp by default samples at 0.8", c.Model)
		}
	})
}

// awaitOthers waits until there is an answer to a question, which the requests
// under way may bring. It reports whether they have all ended without one.
func (h *history) awaitOthers(ctx context.Context, answered func() bool) (none bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for h.asking.Load() > 0 && !answered() {
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return false
		}
	}
	return !answered()
}
