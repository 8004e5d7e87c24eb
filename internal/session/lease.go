package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// untilRenewal returns how long a sandbox in use can go without one.
func (m *Manager) untilRenewal(r *record) time.Duration {
	if r.Sandbox.ExpiresMS == 0 || !m.Provider.Has(abi.FeatureRenew) {
		return never
	}
	return time.Until(time.UnixMilli(r.Sandbox.ExpiresMS)) - m.Settings.cover()
}

const never = time.Duration(1<<63 - 1)

// renew extends the lease of a sandbox that has one.
func (m *Manager) renew(ctx context.Context, r *record, lease time.Duration) error {
	if m.untilRenewal(r) == never {
		return nil
	}
	expires := time.Now().Add(lease)
	if err := m.Provider.Attach(r.Sandbox).Renew(ctx, lease); err != nil {
		return fmt.Errorf("renew the sandbox: %w", err)
	}
	r.Sandbox.ExpiresMS = expires.UnixMilli()
	return nil
}

// keepAlive renews the sandbox for as long as an operation lasts, unless another process has.
func (s *Session) keepAlive(ctx context.Context, was *record) (stop func()) {
	if s.m.untilRenewal(was) == never {
		return func() {}
	}
	renew := func(ctx context.Context) (expires time.Time, err error) {
		err = s.ifStill(ctx, was, func(r *record) (err error) {
			if s.m.untilRenewal(r) <= 0 {
				err = errors.Join(s.m.renew(ctx, r, s.m.Settings.lease()), s.save(r))
			}
			expires = time.UnixMilli(r.Sandbox.ExpiresMS)
			return err
		})
		if err != nil {
			err = fmt.Errorf("%s: %w", s, err)
		}
		return expires, err
	}
	lease := sandbox.Lease{Expires: time.UnixMilli(was.Sandbox.ExpiresMS), Margin: s.m.Settings.cover(), Renew: renew}
	release := lease.Keep(ctx, s.m.log)
	return func() { release() }
}
