package pool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/pool"
)

// source makes sandboxes whose handles tell how they were made.
type source struct {
	mu       sync.Mutex
	made     int
	live     map[string]bool
	failWarm bool
}

func (s *source) Create(_ context.Context, spec abi.SandboxSpec) (*sandbox.Box, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	how := "cold"
	if spec.Labels[sandbox.LabelTrial] == "" {
		if how = "warm"; s.failWarm {
			return nil, errors.New("no room")
		}
	}
	s.made++
	handle := fmt.Sprint(how, " ", spec.Image, " ", s.made)
	s.live[handle] = true
	return &sandbox.Box{Sandbox: abi.Sandbox{Handle: handle}}, nil
}

func (s *source) Destroy(_ context.Context, box *sandbox.Box) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.live[box.Handle] {
		return fmt.Errorf("%s was handed out twice", box.Handle)
	}
	delete(s.live, box.Handle)
	return nil
}

func TestPool(t *testing.T) {
	for _, c := range []struct {
		name, images, want string
		made               int
		failWarm           bool
	}{
		{"one recipe", "aaaaaa", "ccwwww", 6, false},
		{"an image for each task", "abcd", "cccc", 4, false},
		{"the recipe changes", "aaabbbbbb", "ccwccccww", 11, false},
		{"warming fails", "aaaa", "cccc", 4, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			from := &source{live: map[string]bool{}, failWarm: c.failWarm}
			p := pool.New(t.Context(), from, 2, len(c.images), zerolog.Nop())
			var got string
			for i, image := range strings.Split(c.images, "") {
				box, err := p.Create(t.Context(), abi.SandboxSpec{Image: image, Labels: map[string]string{sandbox.LabelTrial: fmt.Sprint(i)}})
				if err != nil || strings.Fields(box.Handle)[1] != image {
					t.Fatalf("asked for %s, and got %v, %v", image, box, err)
				}
				if err := p.Destroy(t.Context(), box); err != nil {
					t.Error(err)
				}
				got += box.Handle[:1]
			}
			if p.Drain(); got != c.want || from.made != c.made || len(from.live) > 0 {
				t.Errorf("got %s of %d made, with %v left; want %s of %d", got, from.made, from.live, c.want, c.made)
			}
		})
	}
}
