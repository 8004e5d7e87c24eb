package runner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/paddock-run/paddock/abi"
)

// pulls are the images that were fetched for one task's trials. A nil one is for a run that leaves them all.
type pulls struct {
	trialsLeft atomic.Int64
	images     sync.Map
}

func (j *Job) newPulls(trials int) *pulls {
	if !j.benchmark.RemoveImages || trials == 0 {
		return nil
	}
	p := new(pulls)
	p.trialsLeft.Store(int64(trials))
	return p
}

func (p *pulls) add(image string) {
	if p != nil {
		p.images.Store(image, true)
	}
}

// release is for a trial whose sandboxes have gone. A run that is cut short keeps the images, for its resume.
func (p *pulls) release(ctx context.Context, j *Job) {
	if p == nil || p.trialsLeft.Add(-1) > 0 || ctx.Err() != nil {
		return
	}
	for image := range p.images.Range {
		err := j.Provider.Invoke(ctx, abi.CallDeleteImage, abi.Image{Image: image.(string)}, nil)
		if err != nil && !errors.Is(err, abi.Unsupported) {
			j.Log.Warn().Msgf("could not remove the image %s: %v", image, err)
		}
	}
}
