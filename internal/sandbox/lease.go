package sandbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
)

// Lease keeps a sandbox from expiring while it is in use.
type Lease struct {
	Expires time.Time
	// Margin is what is left of the lease when Renew is called.
	Margin time.Duration
	// Renew returns the new expiry.
	Renew func(context.Context) (time.Time, error)
}

// Keep renews the lease until stop is called. That returns the last expiry.
func (l Lease) Keep(ctx context.Context, log zerolog.Logger) (stop func() time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		retry := min(l.Margin/4, 30*time.Second)
		for pause := time.Until(l.Expires) - l.Margin; wait.Sleep(ctx, pause); {
			expires, err := l.Renew(ctx)
			if err == nil {
				l.Expires = expires
			} else if ctx.Err() == nil {
				log.Warn().Msg(err.Error())
			}
			pause = max(time.Until(l.Expires)-l.Margin, retry)
		}
	})
	return func() time.Time {
		cancel()
		keeper.Wait()
		return l.Expires
	}
}

// KeepAlive renews a sandbox that expires, each time that a third of its lease
// is left, until stop is called. That brings ExpiresMS up to date.
func (b *Box) KeepAlive() (stop func()) {
	if b.ExpiresMS == 0 || !b.provider.Has(abi.FeatureRenew) {
		return func() {}
	}
	expires := time.UnixMilli(b.ExpiresMS)
	length := max(time.Until(expires), time.Minute)
	renew := func(ctx context.Context) (time.Time, error) {
		until := time.Now().Add(length)
		if err := b.Renew(ctx, length); err != nil {
			return until, fmt.Errorf("could not renew the sandbox %s: %w", b.Handle, err)
		}
		return until, nil
	}
	release := Lease{expires, length / 3, renew}.Keep(context.Background(), b.provider.log)
	return func() { b.ExpiresMS = release().UnixMilli() }
}
