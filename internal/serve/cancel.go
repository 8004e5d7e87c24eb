package serve

import (
	"context"
	"fmt"
	"net/http"
	"sync"
)

// headerClient is given to each MCP client, which sends it back. All number their
// calls alike, so it is what tells them apart. Any value is accepted.
const headerClient = "Mcp-Session-Id"

// callKey is how a cancellation names a call.
type callKey struct{ session, client, id string }

func keyOf(r *http.Request, id any) callKey {
	return callKey{r.PathValue("id"), r.Header.Get(headerClient), fmt.Sprintf("%#v", id)}
}

// calls are the MCP calls in progress over HTTP, where a cancellation comes in a
// request of its own. The zero value is ready to use.
type calls struct {
	mu      sync.Mutex
	running map[*context.CancelFunc]callKey
}

func (c *calls) add(key callKey, cancel context.CancelFunc) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running = map[*context.CancelFunc]callKey{}
	}
	c.running[&cancel] = key
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, &cancel)
	}
}

// cancel ends the call that has a key. If several have it, as among clients that
// send no [headerClient], it ends none rather than another's.
func (c *calls) cancel(key callKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []context.CancelFunc
	for cancel, other := range c.running {
		if other == key {
			found = append(found, *cancel)
		}
	}
	if len(found) == 1 {
		found[0]()
	}
}
