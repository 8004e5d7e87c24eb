package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/stopwatch"
	"github.com/paddock-run/paddock/internal/plugin/wire"
	"github.com/paddock-run/paddock/internal/results"
)

// CheckImages returns the digests of the images behind the scores that would
// stand, and refuses to go on if a name now stands for another.
func (j *Job) CheckImages(ctx context.Context, records *results.Records) (results.Pins, error) {
	pins, err := records.Pins(j.reruns)
	if err != nil {
		return nil, err
	}
	moved, err := j.movedImages(ctx, pins)
	if err == nil && len(moved) > 0 {
		err = imageMoved(moved[0], pins)
	}
	return pins, err
}

// RerunMoved has those tasks run again that have a score from an image whose name now stands for another.
func (j *Job) RerunMoved(ctx context.Context, records *results.Records) error {
	pins, err := records.Pins(nil)
	if err != nil {
		return err
	}
	moved, err := j.movedImages(ctx, pins)
	if err != nil {
		return err
	}
	for _, image := range moved {
		j.Log.Info().Msgf("the image %s has changed, so its tasks are run again", image.Name)
	}
	hasMoved := func(used results.Image) bool {
		return slices.ContainsFunc(moved, func(now results.Image) bool { return now.Name == used.Name })
	}
	return records.Each(func(t *results.Trial, stands bool) error {
		if stands && slices.ContainsFunc(t.Images, hasMoved) {
			j.rerun[attemptAt{t.TaskID, 0}] = true
		}
		return nil
	})
}

// movedImages returns those that now have other digests than their pins. One that
// the provider has yet to pull is checked as its sandbox starts.
func (j *Job) movedImages(ctx context.Context, pins results.Pins) ([]results.Image, error) {
	if j.Provider == nil || !j.Provider.Has(abi.FeatureImages) {
		return nil, nil
	}
	images := make([]results.Image, len(pins))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range slices.Sorted(maps.Keys(pins)) {
		images[i].Name = name
		group.Go(func() (err error) {
			images[i].Digest, err = j.Provider.Resolve(ctx, name)
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(images, func(i results.Image) bool {
		return i.Digest == "" || i.Digest == pins[i.Name]
	}), err
}

func imageMoved(now results.Image, pins results.Pins) error {
	return abi.Errorf(abi.BadSettings, "the image %s has changed: the run's scores are from %s, and it is now %s. "+
		"Give the old image its name back, redo its tasks with --rerun, or start a new run", now.Name,
		pins[now.Name], now.Digest)
}

// noteImages records images that the try uses, and refuses one that has changed during the run.
func (y *try) noteImages(images ...results.Image) error {
	images = slices.DeleteFunc(images, func(i results.Image) bool { return i.Name == "" || i.Digest == "" })
	y.mu.Lock()
	for _, image := range images {
		if !slices.Contains(y.images, image) {
			y.images = append(y.images, image)
		}
	}
	y.mu.Unlock()

	y.run.mu.Lock()
	defer y.run.mu.Unlock()
	if moved, ok := y.run.Pins.Add(images...); !ok {
		return imageMoved(moved, y.run.Pins)
	}
	return nil
}

// build returns the image that a task's Dockerfile makes.
func (y *try) build(wished abi.TaskSandbox) (image string, err error) {
	limit := cmp.Or(wire.Millis(wished.BuildTimeoutMS), defaultLimit)
	ctx, clock := stopwatch.Start(y.ctx, limit, y.tenant.Now)
	defer clock.Stop()

	var bases []abi.Image
	err = y.job.Benchmark.Server.Read(wished.BuildDir, func(fsys fs.FS, dir string) (err error) {
		image, bases, err = y.job.Provider.Build(ctx, fsys, dir, wished.Platform, wished.Recipe)
		return err
	})
	if err != nil && errors.Is(context.Cause(ctx), stopwatch.ErrTimeUp) {
		return "", abi.Errorf(abi.StartFailed, "building the image took longer than its limit of %v", limit)
	} else if err != nil {
		return "", err
	}
	for _, base := range bases {
		if err := y.noteImages(results.Image{Name: base.Image, Digest: base.Digest}); err != nil {
			return "", fmt.Errorf("build the image: %w", err)
		}
	}
	return image, nil
}
