package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
)

// Health says whether an Environment works here.
type Health struct {
	ID    string `json:"id"`
	Works bool   `json:"works"`
	// Detail describes the provider, or says how to get it working.
	Detail string `json:"detail"`
	// Lacks are declared features that the provider cannot give.
	Lacks []abi.Feature `json:"lacks,omitempty"`
}

// Examine asks each Environment whether it works. It creates no sandbox.
func (ps *Providers) Examine(ctx context.Context, choices []config.Choice) []Health {
	all := make([]Health, len(choices))
	var asking sync.WaitGroup
	for i, choice := range choices {
		asking.Go(func() {
			probe, err := ps.probe(ctx, choice)
			all[i] = (Health{choice.Ref, err == nil, probe.Detail, probe.Lacks})
			if err != nil {
				all[i].Detail = err.Error()
			}
		})
	}
	asking.Wait()
	return all
}

func (ps *Providers) probe(ctx context.Context, choice config.Choice) (abi.Probe, error) {
	const limit = 30 * time.Second
	provider, err := ps.Open(ctx, choice)
	if err != nil {
		return abi.Probe{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	probe, err := provider.Probe(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("its provider did not answer in %v", limit)
	}
	return probe, err
}
