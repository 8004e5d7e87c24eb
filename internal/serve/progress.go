package serve

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// Output is reported this often, and at most so much of it: the result has the rest.
	outputEvery = 250 * time.Millisecond
	maxProgress = 8 << 10
	// A silent call is first reported soon, and then well within any client's patience.
	firstProgress = time.Second
	progressEvery = 5 * time.Second
)

// unreported is the end of the output that a client has yet to be sent.
type unreported struct {
	mu      sync.Mutex
	text    []byte
	omitted int
}

func (u *unreported) add(piece []byte) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.text = append(u.text, piece...)
	extra := max(len(u.text)-maxProgress, 0)
	u.text, u.omitted = u.text[extra:], u.omitted+extra
	return nil
}

func (u *unreported) take() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	text := strings.ToValidUTF8(string(u.text), "\uFFFD")
	if u.omitted > 0 {
		text = fmt.Sprintf("[%d bytes are left out here]\n%s", u.omitted, text)
	}
	u.text, u.omitted = nil, 0
	return text
}

// reportProgress tells a client how many seconds its call has taken, with what has been written to output since
// it was last told, until stop is called.
func reportProgress(ctx context.Context, req *mcp.CallToolRequest) (output io.Writer, stop func()) {
	var pending unreported
	follower, done := follow(pending.add), make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		began := time.Now()
		for due := firstProgress; ; {
			select {
			case <-time.After(outputEvery):
			case <-done:
				return
			}
			taken, message := time.Since(began), pending.take()
			if message == "" && taken < due {
				continue
			}
			due = taken + progressEvery
			// A client that has gone cannot be told.
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: req.Params.GetProgressToken(), Progress: taken.Round(time.Millisecond).Seconds(),
				Message: cmp.Or(message, "running for "+taken.Round(time.Second).String()),
			})
		}
	})
	return follower, func() {
		_ = follower.Close() // which never fails
		close(done)
		reporting.Wait()
	}
}
