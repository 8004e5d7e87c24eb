package execd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"
)

type event map[string]any

// stream writes a command's events. The recorded server labels them as
// server-sent events but sends bare JSON.
type stream struct {
	w     http.ResponseWriter
	newer bool
}

func openStream(w http.ResponseWriter, newer bool) stream {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	if newer {
		_, _ = io.WriteString(w, "\ufeff")
	}
	return stream{w, newer}
}

func (s stream) send(kind string, e event) {
	e["type"], e["timestamp"] = kind, time.Now().UnixMilli()
	line, _ := json.Marshal(e) // strings and numbers cannot fail
	format := "%s\n\n"
	if s.newer {
		format = "data: %s\r\n\r\n"
	}
	// The request's context tells when the client has gone.
	_, _ = fmt.Fprintf(s.w, format, line)
	_ = http.NewResponseController(s.w).Flush()
}

func (s stream) fail(value, cause string) {
	detail := event{"ename": "CommandExecError", "evalue": value, "traceback": []string{cause}}
	if code, err := strconv.Atoi(value); err == nil && s.newer {
		detail["exit_code"] = code
	}
	s.send("error", event{"error": detail})
}

// follow sends c's output and its end. It reports false if the client left first.
func (s stream) follow(ctx context.Context, c *command) bool {
	spools := []*spool{{kind: "stdout", path: c.stdout}, {kind: "stderr", path: c.stderr}}
	poll, ping := time.NewTicker(100*time.Millisecond), time.NewTicker(3*time.Second)
	defer poll.Stop()
	defer ping.Stop()
	for ended := false; !ended; {
		select {
		case <-ctx.Done():
			return false
		case <-ping.C:
			s.send("ping", event{"text": "pong"})
		case <-poll.C:
		case <-c.done:
			ended = true
		}
		for _, spool := range spools {
			spool.forward(s, ended)
		}
	}
	if c.status != 0 {
		s.fail(strconv.Itoa(c.status.ExitStatus()), c.failure())
		return true
	}
	end := event{"execution_time": c.finished.Sub(c.started).Milliseconds()}
	if s.newer {
		end["exit_code"] = 0
	}
	s.send("execution_complete", end)
	return true
}

// spool is an output file that is opened by name at each poll, so that
// deleting it drops the output.
type spool struct {
	kind, path string
	offset     int64
}

// forward sends an event for each new line, and for a last partial one.
func (p *spool) forward(s stream, last bool) {
	f, err := os.Open(p.path)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	rest, _ := io.ReadAll(io.NewSectionReader(f, p.offset, 1<<40))
	for len(rest) > 0 {
		end := bytes.IndexAny(rest, "\r\n")
		next := end + 1
		switch {
		case end < 0 && !last:
			return
		case end < 0:
			end, next = len(rest), len(rest)
		case bytes.HasPrefix(rest[end:], []byte("\r\n")):
			next++
		}
		text := string(rest[:end])
		if s.newer {
			text = string(rest[:next])
		} else if text == "" {
			text = "\n"
		}
		s.send(p.kind, event{"text": text})
		rest, p.offset = rest[next:], p.offset+int64(next)
	}
}
