package serve

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/base/wait"
)

// events is a reply of one JSON object a line, each sent at once.
type events struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	begun bool
}

func (e *events) send(event any) error {
	text, _ := json.Marshal(event) // each is plain data
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.begun {
		e.w.Header().Set("Content-Type", "application/x-ndjson")
		e.begun = true
	}
	if _, err := e.w.Write(append(secret.MaskBytes(text), '\n')); err != nil {
		return abi.Errorf(abi.Canceled, "the client has gone")
	}
	return http.NewResponseController(e.w).Flush()
}

// tell sends an event of one key. If the client has gone, the request's context says so.
func (e *events) tell(key string, value any) { _ = e.send(map[string]any{key: value}) }

// quietLimit is how long a held request goes without a line, since proxies end one that is silent.
const quietLimit = 15 * time.Second

// holding runs work that lasts no longer than its request, or the server. A failure has its status if no line has
// come before it, and is otherwise the last line.
func (s *server) holding(w http.ResponseWriter, r *http.Request, work func(context.Context, *events) error) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer context.AfterFunc(s.stopping, cancel)()
	e := &events{w: w}
	var beating sync.WaitGroup
	beating.Go(func() {
		for wait.Sleep(ctx, quietLimit) && e.send(struct{}{}) == nil {
		}
	})
	err := work(ctx, e)
	cancel()
	beating.Wait()
	if err == nil || !e.begun {
		return err
	}
	e.tell("error", abi.AsError(err))
	return nil
}

// register gives a value an id until forget is called.
func register(all *sync.Map, value any) (id string, forget func()) {
	id = strings.ToLower(rand.Text())
	all.Store(id, value)
	return id, func() { all.Delete(id) }
}

// lookUp returns what has the id that a part of the path gives.
func lookUp[T any](all *sync.Map, r *http.Request, part string) (found T, err error) {
	value, ok := all.Load(r.PathValue(part))
	if !ok {
		return found, abi.Errorf(abi.NotFound, "%s %.40q: it has ended, or never began", part, r.PathValue(part))
	}
	return value.(T), nil
}
