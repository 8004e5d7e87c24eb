package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

const window = 256 << 10

func linked(t testing.TB, accept func(string, *Call)) (host, daemon *Link) {
	key := make([]byte, KeySize)
	host, hostErr := NewLink(key, window, nil)
	daemon, err := NewLink(key, window, accept)
	if err := errors.Join(hostErr, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { host.Fail(ErrBye); daemon.Fail(ErrBye) })
	return host, daemon
}

// brittle breaks its connection after so many bytes, in the middle of a write.
type brittle struct {
	net.Conn
	left int
}

func (b *brittle) Write(p []byte) (int, error) {
	n, err := b.Conn.Write(p[:min(len(p), b.left)])
	if b.left -= n; b.left == 0 {
		return n, errors.Join(io.ErrClosedPipe, b.Close())
	}
	return n, err
}

func TestCallsCrossBrokenStreamsOnceAndWhole(t *testing.T) {
	t.Parallel()
	var accepted, streams atomic.Int32
	host, daemon := linked(t, func(_ string, c *Call) {
		accepted.Add(1)
		c.Finish("done", c.CopyTo(c))
	})
	go func() {
		for t.Context().Err() == nil {
			streams.Add(1)
			a, b := net.Pipe()
			var carrying sync.WaitGroup
			for link, conn := range map[*Link]net.Conn{host: a, daemon: b} {
				carrying.Go(func() {
					_ = link.Carry(t.Context(), conn, &brittle{conn, 1 + rand.N(4*maxPayload)})
					_ = conn.Close()
				})
			}
			carrying.Wait()
		}
	}()
	const calls = 8
	var all sync.WaitGroup
	for i := range calls {
		all.Go(func() {
			sent := make([]byte, 3*window+i)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(sent)
			c, _ := host.Open("echo")
			go func() { _, _ = c.Write(sent); _ = c.Send(nil) }()
			got, err := io.ReadAll(c)
			var result string
			if _, receiveErr := c.Receive(&result); err != nil || !bytes.Equal(got, sent) || result != "done" {
				t.Errorf("got %d of %d bytes and %q: %v, %v", len(got), len(sent), result, err, receiveErr)
			}
		})
	}
	all.Wait()
	if accepted.Load() != calls || streams.Load() < calls {
		t.Errorf("%d calls were carried out over %d streams", accepted.Load(), streams.Load())
	}
}

func TestAPacketIsGoodOnlyOnceAndOneWay(t *testing.T) {
	t.Parallel()
	host, daemon := linked(t, func(string, *Call) {})
	c, _ := host.Open("op")
	own, theirs := host.append(nil, packet{1, 0, frame{c.id, kindData, []byte("mine")}}), []byte(nil)
	if err := host.Take(bytes.NewReader(own)); err != errForged {
		t.Errorf("a packet that was sent back gave %v", err)
	}
	theirs = daemon.append(theirs, packet{1, 0, frame{c.id, kindData, []byte("once")}})
	for range 2 {
		if err := host.Take(bytes.NewReader(theirs)); err != nil {
			t.Fatal(err)
		}
	}
	if len(c.inbox) != 1 {
		t.Errorf("%d frames were delivered", len(c.inbox))
	}
}

func TestAFloodEndsItsCall(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, maxPayload} {
		host, daemon := linked(t, func(string, *Call) {})
		c, _ := host.Open("op")
		for number := range uint64(2 * window / (size + 64)) {
			_ = host.Take(bytes.NewReader(daemon.append(nil, packet{
				number + 1, 0, frame{c.id, kindData, make([]byte, size)},
			})))
		}
		if got, err := io.ReadAll(c); err != errFlood || len(got) > window {
			t.Errorf("with frames of %d bytes: held %d, and gave %v", size, len(got), err)
		}
	}
}

// FuzzPackets gives the host bytes from somebody who has no key.
func FuzzPackets(f *testing.F) {
	f.Add([]byte{0, 0, 0, 60, 1, 2, 3})
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Add(append([]byte{0, 0, 0, 49}, make([]byte, 49)...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		host, _ := linked(t, func(string, *Call) {})
		if err := host.Take(bytes.NewReader(stream)); err == nil || host.Progress().Heard > 0 {
			t.Errorf("%q was taken for a packet", stream)
		}
	})
}

// FuzzFrames gives the host whatever a daemon with the key could send. Each frame is made of a kind, a call,
// a step in each of its numbers, a size and some content.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x02\x01\x01\x00\xffdata\x06\x01\x01\x01\x01{}  "))
	f.Add([]byte("\x07\x01\x01\x00\x02\xff\xff\xff\xff\x04\x01\x01\xff\xffpart\x01\x02\x01\x00\x01open"))
	f.Fuzz(func(t *testing.T, script []byte) {
		host, daemon := linked(t, func(string, *Call) {})
		c, _ := host.Open("op")
		var number uint64
		for step := range slices.Chunk(script, 9) {
			step = append(slices.Clip(step), make([]byte, 9)...)
			number += uint64(step[2] % 3)
			payload := bytes.Repeat(step[5:9], int(step[4])*int(step[4])/4)
			p := packet{number, uint64(step[3] % 4), frame{uint32(step[1] % 3), kind(step[0] % 13), payload}}
			_ = host.Take(bytes.NewReader(daemon.append(nil, p)))
			if c.held > window || c.credit > window || c.credit < 0 || len(host.Calls()) > 1 {
				t.Fatalf("after %+v: %d held, a credit of %d, and %d calls", p, c.held, c.credit, len(host.Calls()))
			}
		}
		host.Fail(ErrBye)
		for err := error(nil); err == nil; { // which must end
			if err = c.CopyTo(io.Discard); err == nil {
				_, err = c.Receive(new(struct{ Code int }))
			}
		}
	})
}
