package wire

import (
	"context"
	"encoding/json"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
)

// maxHandles bounds the blobs and streams that one call may hold.
const maxHandles = 1 << 20

// Scope is what one call into a plugin may refer to: the blobs that it made or
// was given, and its streams. The zero Scope is empty and ready to use.
type Scope struct {
	mu      sync.Mutex
	handles map[string]any
	closers []func()
	closed  bool
}

type scopeKey struct{}

// WithScope returns a context that carries s.
func WithScope(ctx context.Context, s *Scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// ScopeOf returns the Scope of the call whose request is being handled.
func ScopeOf(ctx context.Context) *Scope { return ctx.Value(scopeKey{}).(*Scope) }

// Handles are unique in the process, so that one which strays into another call
// is refused rather than taken for something else.
var lastHandle atomic.Uint64

// Add returns a new handle for v.
func (s *Scope) Add(v any) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.handles) >= maxHandles {
		return "", abi.Errorf(abi.TooLarge, "one call may hold at most %d blobs and streams", maxHandles)
	}
	if s.handles == nil {
		s.handles = map[string]any{}
	}
	handle := strconv.FormatUint(lastHandle.Add(1), 36)
	s.handles[handle] = v
	return handle, nil
}

// Lookup returns what a handle stands for, or [abi.Denied].
func Lookup[T any](s *Scope, handle string) (T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := s.handles[handle].(T)
	if !ok {
		return v, abi.Errorf(abi.Denied, "the handle %.40q was not given to this call", handle)
	}
	return v, nil
}

// Defer has f run when the call ends, or at once if it has.
func (s *Scope) Defer(f func()) {
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.closers = append(s.closers, f)
	}
	s.mu.Unlock()
	if closed {
		f()
	}
}

// Close ends the call.
func (s *Scope) Close() {
	s.mu.Lock()
	closers := s.closers
	s.handles, s.closers, s.closed = nil, nil, true
	s.mu.Unlock()
	for _, f := range closers {
		f()
	}
}

// Encode returns v as a message for the call, with a handle in place of each
// long abi.Data. It leaves v as it is.
func (s *Scope) Encode(v any) ([]byte, error) {
	if _, empty := v.(abi.Empty); empty || v == nil {
		return nil, nil
	}
	if t := reflect.TypeOf(v); holdsData(t) {
		copied := reflect.New(t)
		copied.Elem().Set(reflect.ValueOf(v))
		if err := replaceData(copied.Elem(), s.lend); err != nil {
			return nil, err
		}
		v = copied.Interface()
	}
	return json.Marshal(v)
}

func (s *Scope) lend(d abi.Data) (abi.Data, error) {
	d, err := blob.Flatten(d)
	if err != nil || d.Held == nil {
		return d, err
	}
	handle, err := s.Add(d)
	return abi.Data{Blob: handle, Size: d.Size}, err
}

// Decode stores a message from the call in the value that v points to, and puts
// the bytes behind each abi.Data.
func (s *Scope) Decode(body []byte, v any) error {
	if len(body) == 0 {
		return nil
	}
	if err := json.Unmarshal(body, v); err != nil {
		return abi.Errorf(abi.Invalid, "the message is not a valid %s: %v", reflect.TypeOf(v).Elem().Name(), err)
	}
	return replaceData(reflect.ValueOf(v).Elem(), func(d abi.Data) (abi.Data, error) {
		d, err := s.resolve(d, 0)
		if err != nil {
			return d, err
		}
		return blob.Flatten(d)
	})
}

// A Data can join a blob to itself, so its depth and length need bounds of their own.
const (
	maxDataDepth = 16
	maxDataLen   = 1 << 40
)

func (s *Scope) resolve(d abi.Data, depth int) (abi.Data, error) {
	forms := 0
	for _, set := range []bool{d.Text != "", len(d.Bytes) > 0, d.Blob != "", len(d.Parts) > 0, d.Base64 != nil} {
		if set {
			forms++
		}
	}
	switch {
	case forms > 1:
		return d, abi.Errorf(abi.Invalid, "data has more than one of text, bytes, blob, parts and base64")
	case depth > maxDataDepth:
		return d, abi.Errorf(abi.TooLarge, "data is nested more than %d deep", maxDataDepth)
	case d.Blob != "":
		whole, err := Lookup[abi.Data](s, d.Blob)
		if err == nil && (d.Offset < 0 || d.Size < 0 || d.Offset > whole.Size || d.Size > whole.Size-d.Offset) {
			err = abi.Errorf(abi.Invalid, "%d bytes at offset %d lie outside a blob of %d",
				d.Size, d.Offset, whole.Size)
		}
		if err != nil {
			return d, err
		}
		return whole.Slice(d.Offset, d.Offset+d.Size), nil
	case d.Base64 != nil:
		plain, err := s.resolve(*d.Base64, depth+1)
		return abi.Base64(plain), err
	case len(d.Parts) > 0:
		var total int64
		for i, part := range d.Parts {
			var err error
			if d.Parts[i], err = s.resolve(part, depth+1); err != nil {
				return d, err
			}
			total += d.Parts[i].Len()
			if total > maxDataLen {
				return d, abi.Errorf(abi.TooLarge, "data is longer than %d bytes", int64(maxDataLen))
			}
		}
		return abi.Join(d.Parts...), nil
	}
	return abi.Data{Text: d.Text, Bytes: d.Bytes}, nil
}
