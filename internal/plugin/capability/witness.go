package capability

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/plugin/wire"
)

// Witness notes what a plugin learns from the host, so that a later process can
// tell, without the plugin, whether it would learn the same.
type Witness struct {
	// Requests are for the calls that are to be witnessed.
	Requests wire.Mux

	seen    sync.Map // a Testimony
	partial atomic.Bool
}

// Testimony is a hash of the answer to each of some requests.
type Testimony map[Question][sha256.Size]byte

// Question is a request that changes nothing.
type Question struct{ Method, Body string }

// Witness returns a new one.
func (s *Server) Witness() *Witness {
	w := &Witness{Requests: wire.Mux{}}
	for method, handler := range s.requests {
		w.Requests[method] = func(ctx context.Context, scope *wire.Scope, body []byte) (reply any, err error) {
			switch method {
			case abi.RequestLog, abi.RequestSleep, abi.RequestBlobPut, abi.RequestBlobRead: // they tell it nothing new
			case abi.RequestFileRead, abi.RequestFileRecords:
				w.noteContent(ctx, s, body)
			case abi.RequestFileStat, abi.RequestFileList, abi.RequestFileDigest, abi.RequestFileFetch, abi.RequestSecretStat:
				defer func() { w.seen.LoadOrStore(Question{method, string(body)}, hashAnswer(reply, err)) }()
			default:
				w.partial.Store(true)
			}
			return handler(ctx, scope, body)
		}
	}
	return w
}

// noteContent goes before the plugin reads a file, so that a change in between shows later.
func (w *Witness) noteContent(ctx context.Context, s *Server, request []byte) {
	const maxHashed = 1 << 30 // a larger file is not to hold up its own refusal
	var file abi.Path
	_ = json.Unmarshal(request, &file) // the request itself reports a mistake
	body, _ := json.Marshal(file)
	q := Question{abi.RequestFileDigest, string(body)}
	if _, noted := w.seen.Load(q); noted {
		return
	}
	if info, _ := s.stat(ctx, file); info.Size > maxHashed || info.Type == abi.TypeDirectory {
		w.partial.Store(true)
	} else {
		w.seen.LoadOrStore(q, s.answer(ctx, q))
	}
}

// Testimony is whole unless the plugin made a request that cannot be repeated.
func (w *Witness) Testimony() (_ Testimony, whole bool) {
	t := Testimony{}
	for q, answer := range w.seen.Range {
		t[q.(Question)] = answer.([sha256.Size]byte)
	}
	return t, !w.partial.Load()
}

// Confirms reports whether every answer is still the same.
func (s *Server) Confirms(ctx context.Context, t Testimony) bool {
	// A download may be read only once it has been asked for.
	for _, fetches := range []bool{true, false} {
		for q, answer := range t {
			if (q.Method == abi.RequestFileFetch) == fetches && (s.requests[q.Method] == nil || s.answer(ctx, q) != answer) {
				return false
			}
		}
	}
	return true
}

func (s *Server) answer(ctx context.Context, q Question) [sha256.Size]byte {
	return hashAnswer(s.requests[q.Method](ctx, new(wire.Scope), []byte(q.Body)))
}

func hashAnswer(reply any, err error) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%#v %v", reply, err))
}
