package main

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// diagnostics returns what the server has recorded of a sandbox. An older one has nothing.
func (s *server) diagnostics(ctx context.Context, id, kind, scope string) string {
	var reply struct{ Content string }
	// It only ever adds to an account.
	_ = s.call(ctx, "GET", route(id)+"/diagnostics/"+kind+"?scope="+scope, nil, &reply)
	return reply.Content
}

// lastWords returns the end of a sandbox's own output as a clause for a message, or nothing.
func (s *server) lastWords(ctx context.Context, id string) string {
	if output := entrypointOutput(s.diagnostics(ctx, id, "logs", "container")); output != "" {
		return ", and its last output was: " + output
	}
	return ""
}

// bannerEdge is the line above and below what execd prints as it starts.
const bannerEdge = "====================================================="

// entrypointOutput takes the timestamps, and what execd has logged, out of a container's log.
func entrypointOutput(log string) string {
	const maxLines = 10
	var lines []string
	var inBanner bool
	for line := range strings.Lines(log) {
		stamp, text, _ := strings.Cut(line, " ")
		isEdge := strings.TrimSpace(text) == bannerEdge
		inBanner = inBanner != isEdge
		isExecds := inBanner || isEdge || strings.HasPrefix(text, `{"level":`) &&
			!strings.HasPrefix(text, `{"level":"fatal"`) || mentions(text, "opensandbox execd")
		if text = strings.TrimSpace(text); unixMilli(stamp) != 0 && text != "" && !isExecds {
			lines = append(lines, text)
		}
	}
	return brief(strings.Join(lines[max(len(lines)-maxLines, 0):], " | "))
}

//go:embed sh/memory.sh
var memoryScript string

// Inspect takes no stopped sandbox for one that was killed inside: the server
// says the same of one that was stopped from outside.
func (s *server) Inspect(ctx context.Context, h abi.Handle) (c abi.Condition, err error) {
	info, err := s.get(ctx, h.Handle)
	if err != nil {
		return c, err
	}
	if info.state() == abi.StateRunning {
		secret, err := token(ctx, info.Metadata)
		if err != nil {
			return c, err
		}
		b, err := s.connect(ctx, h.Handle, secret)
		if err != nil {
			return c, err
		}
		if c.KilledInside = b.lostExecd(ctx); !c.KilledInside {
			// Or else the server may know.
			if e, _ := b.run(ctx, commandRequest{Command: memoryScript}, abi.Data{}); e.answer != "" {
				return abi.Condition{OutOfMemory: e.answer == "exceeded"}, nil
			}
		}
	}
	c.OutOfMemory = strings.Contains(info.Status.Reason+info.Status.Message, "OOMKilled") ||
		strings.Contains(s.diagnostics(ctx, h.Handle, "events", "runtime"), "OOMKilled")
	return c, nil
}

// lostExecd reports whether the sandbox runs on with no execd, which nothing from
// outside brings about. Only the Docker runtime can tell, being on the same machine:
// elsewhere the network may be at fault.
func (b *box) lostExecd(ctx context.Context) bool {
	s, proxied := b.server, b.execd
	if !s.UseServerProxy {
		proxied = s.api()
		proxied.url += route(b.id) + "/proxy/" + execdPort
	}
	// For longer than Docker gives a container that it is stopping.
	const patience = 12
	err := poll(ctx, min(s.ReadyTimeout, patience), func() error {
		_, err := s.send(ctx, proxied.request("GET", "/ping", nil))
		if r := refused(err); r.status == 502 && r.code != "" {
			return errWaiting
		}
		return nil
	})
	if !errors.Is(err, errWaiting) {
		return false
	}
	// A sidecar holds the sandbox's network, and may be what has been stopped.
	sidecar, err := b.endpoint(ctx, egressPort)
	if slices.ContainsFunc(sidecar.headers, func(h abi.Header) bool {
		return strings.EqualFold(h.Name, egressHeader)
	}) {
		_, err = b.askSidecar(ctx, "GET", nil)
	}
	if err != nil {
		return false
	}
	info, err := s.get(ctx, b.id)
	return err == nil && info.Status.Reason == "CONTAINER_RUNNING"
}

// Resolve knows only an image that is named by its digest. The server tells no other's.
func (s *server) Resolve(_ context.Context, image abi.Image) (abi.Image, error) {
	if image.Digest = pinnedDigest(image.Image); image.Digest == "" {
		return image, abi.Errorf(abi.NotFound, "OpenSandbox does not say what the tag %s stands for", image.Image)
	}
	return image, nil
}

func pinnedDigest(image string) string {
	_, digest, _ := strings.Cut(image, "@")
	return digest
}
