package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/wait"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// Owner makes sandboxes that do not outlive it, even if its process is killed.
type Owner interface {
	Create(context.Context, abi.SandboxSpec) (*Box, error)
	Destroy(context.Context, *Box) error
	Close(context.Context) error
}

const (
	// witnessLinger is how long a witness is kept that no create needs.
	witnessLinger = time.Minute
	// enforceLimit is how long a provider may take to apply a policy to a new sandbox.
	enforceLimit = 30 * time.Second
	// silenceMS is how long a connection goes unanswered before it counts as blocked. It allows for one lost packet.
	silenceMS = 2500
)

// witness is a sandbox that listens, for an Environment with [abi.FeatureWitnessed]. Another that cannot connect
// to it is cut off. That is evidence only because one with no policy has been seen to connect.
type witness struct {
	once sync.Once
	turn Limiter // guards the rest
	post *post
	// users counts the creates that need the post, and idle runs while there are none.
	users int
	idle  *time.Timer
	// confirmed says that the provider has been seen to enforce a policy.
	confirmed atomic.Bool
}

// post is where a witness listens.
type post struct {
	owner Owner
	box   *Box
	at    paddockd.Dial
	// isLost reports whether it has stopped.
	isLost func() bool
}

func (w *witness) lock(ctx context.Context) (unlock func(), err error) {
	w.once.Do(func() { w.turn = make(Limiter, 1) })
	return w.turn.Enter(ctx)
}

// holdWitness sees that there is one until release is called. It is made from like's image.
func (p *Provider) holdWitness(ctx context.Context, like *abi.SandboxSpec) (release func(), err error) {
	w := &p.witness
	unlock, err := w.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if w.post == nil || w.post.isLost() {
		p.closePost()
		if w.post, err = p.openPost(ctx, like); err != nil {
			return nil, fmt.Errorf("start a witness, to confirm the network policy: %w", err)
		}
	}
	w.users++
	return func() { go p.releaseWitness() }, nil
}

func (p *Provider) releaseWitness() {
	w := &p.witness
	unlock, _ := w.lock(context.Background()) // which is never done
	defer unlock()
	if w.users--; w.idle != nil {
		w.idle.Stop()
	}
	w.idle = time.AfterFunc(witnessLinger, func() {
		unlock, _ := w.lock(context.Background())
		defer unlock()
		if w.users == 0 {
			p.closePost()
		}
	})
}

func (p *Provider) dismissWitness() {
	unlock, _ := p.witness.lock(context.Background()) // which is never done
	defer unlock()
	p.closePost()
}

func (p *Provider) closePost() {
	if old := p.witness.post; old != nil {
		p.witness.post = nil
		ctx := context.Background()
		if err := errors.Join(old.owner.Destroy(ctx, old.box), old.owner.Close(ctx)); err != nil {
			p.log.Warn().Msgf("%v; paddock gc tries again", err)
		}
	}
}

func (p *Provider) openPost(ctx context.Context, like *abi.SandboxSpec) (_ *post, err error) {
	owner, err := p.NewOwner(p, "a witness of network policies")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, owner.Close(ctx))
		}
	}()
	spec := abi.SandboxSpec{
		Image: like.Image, Snapshot: like.Snapshot, Platform: like.Platform, Witness: true,
		Resources: abi.Resources{CPUs: 0.25, MemoryMB: 128},
	}
	box, err := owner.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	listener, err := box.daemon().Listen(ctx, paddockd.Dial{Host: box.Address})
	if err != nil {
		return nil, startFailure(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close() // that it opened is all that matters
		}
	}()
	at := paddockd.Dial{Host: box.Address, Port: listener.Port, TimeoutMS: silenceMS}
	opened := &post{owner, box, at, listener.IsClosed}

	control, err := owner.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	reached, err := opened.await(ctx, control, true)
	if err == nil && !reached {
		err = abi.Errorf(abi.BadSettings, "a sandbox with no policy cannot connect to it, at %s", box.Address)
	}
	return opened, errors.Join(err, owner.Destroy(ctx, control))
}

// await reports whether a sandbox comes to reach the post, or not to, as wanted.
func (at *post) await(ctx context.Context, from *Box, wanted bool) (bool, error) {
	for began := time.Now(); time.Since(began) < enforceLimit; wait.Sleep(ctx, 200*time.Millisecond) {
		switch reached, err := at.answers(ctx, from); {
		case err != nil:
			return false, startFailure(err)
		case reached != wanted:
			continue
		}
		// A witness that has gone is reached by nobody.
		if listens, err := at.answers(ctx, at.box); !listens {
			return false, abi.Errorf(abi.StartFailed, "the witness of the network policy was lost: %v", err)
		}
		return true, nil
	}
	return false, nil
}

func (at *post) answers(ctx context.Context, from *Box) (bool, error) {
	silent := struct {
		io.Reader
		io.Writer
	}{strings.NewReader(""), io.Discard}
	err := from.daemon().Dial(ctx, at.at, silent)
	if errors.Is(err, abi.NotFound) {
		return false, nil
	}
	return err == nil, err
}

// confirmCutOff waits until a new sandbox cannot reach the witness.
func (p *Provider) confirmCutOff(ctx context.Context, b *Box) error {
	w := &p.witness
	unlock, err := w.lock(ctx)
	if err != nil {
		return err
	}
	at := w.post
	unlock()
	if at == nil {
		return abi.Errorf(abi.StartFailed, "the witness of the network policy was lost")
	}
	switch isCutOff, err := at.await(ctx, b, false); {
	case err != nil:
		return err
	case isCutOff:
		w.confirmed.Store(true)
		return nil
	case w.confirmed.Load():
		return abi.Errorf(abi.StartFailed, "the sandbox still had a network after %v", enforceLimit)
	}
	return abi.Errorf(abi.BadSettings, "the provider of the %s does not enforce network policies: after %v, a "+
		"sandbox that is to have no network still reaches another", p, enforceLimit)
}
