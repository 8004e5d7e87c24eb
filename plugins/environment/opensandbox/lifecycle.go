package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
)

func route(id string) string { return "/sandboxes/" + escape(id) }

type status struct{ State, Reason, Message string }

// sandboxInfo is what the server says of a sandbox.
type sandboxInfo struct {
	ID                   string
	Status               status
	Metadata             map[string]string
	CreatedAt, ExpiresAt string
}

func (i *sandboxInfo) state() string {
	switch i.Status.State {
	case "Running":
		return abi.StateRunning
	case "Paused", "Pausing":
		return abi.StatePaused
	case "Stopping", "Terminated", "Failed":
		return abi.StateStopped
	}
	return abi.StatePending
}

// unusable says why the sandbox must be sent nothing. A command sent to a paused
// one would hang, and then run at the resume.
func (s *server) unusable(ctx context.Context, i *sandboxInfo) error {
	switch i.state() {
	case abi.StateStopped:
		return abi.Errorf(abi.Gone, "the sandbox %s has stopped (%s: %s)%s",
			i.ID, i.Status.State, brief(i.Status.Message), s.lastWords(ctx, i.ID))
	case abi.StatePaused:
		return abi.Errorf(abi.Invalid, "the sandbox %s is paused", i.ID)
	}
	return nil
}

func (i *sandboxInfo) sandbox() abi.Sandbox {
	labels := ownLabels(i.Metadata)
	workspace, _ := labelEncoding().DecodeString(labels[workspaceLabel]) // it may stay unknown
	delete(labels, workspaceLabel)
	return abi.Sandbox{
		Handle: i.ID, Workspace: string(workspace), State: i.state(), Labels: labels,
		CreatedMS: unixMilli(i.CreatedAt), ExpiresMS: unixMilli(i.ExpiresAt),
	}
}

func unixMilli(timestamp string) int64 {
	t, err := time.Parse(time.RFC3339, timestamp)
	if err != nil {
		return 0
	}
	return t.UnixMilli()
}

func (s *server) get(ctx context.Context, id string) (info sandboxInfo, err error) {
	err = s.call(ctx, "GET", route(id), nil, &info)
	return info, marked(err, false)
}

type page[T any] struct {
	Items      []T
	Pagination *struct{ HasNextPage bool }
}

// listAll follows the pages of a query.
func listAll[T any](ctx context.Context, s *server, query string) (items []T, err error) {
	const maxPages = 500
	for n := 1; n <= maxPages; n++ {
		var p page[T]
		// The Docker runtime fails a list during which any sandbox is deleted, so
		// on a busy server what helps is more tries, not longer pauses.
		for range 8 {
			err = s.call(ctx, "GET", query+"&pageSize=200&page="+strconv.Itoa(n), nil, &p)
			r := refused(err)
			if !strings.HasSuffix(r.code, "QUERY_FAILED") || !mentions(r.message, "no such container") {
				break
			}
		}
		if err != nil {
			return nil, err
		}
		if p.Pagination == nil {
			return nil, abi.Errorf(abi.BadSettings, "the reply is not an OpenSandbox list; %s", s.checkService())
		}
		items = append(items, p.Items...)
		if !p.Pagination.HasNextPage {
			return items, nil
		}
	}
	return nil, abi.Errorf(abi.TooLarge, "the list has more than %d pages", maxPages)
}

func (s *server) list(ctx context.Context, selector abi.Selector) ([]sandboxInfo, error) {
	var filter []string
	for key, value := range selector.Labels {
		filter = append(filter, escape(key)+"="+escape(value))
	}
	found, err := listAll[sandboxInfo](ctx, s, "/sandboxes?metadata="+escape(strings.Join(filter, "&")))
	// A server ignores a filter that it does not know, and a create shifts the pages.
	seen := map[string]bool{}
	return slices.DeleteFunc(found, func(i sandboxInfo) bool {
		repeated := seen[i.ID]
		seen[i.ID] = true
		return repeated || !selector.Matches(ownLabels(i.Metadata))
	}), err
}

func (s *server) List(ctx context.Context, selector abi.Selector) (all abi.Sandboxes, err error) {
	found, err := s.list(ctx, selector)
	for _, info := range found {
		all.Sandboxes = append(all.Sandboxes, info.sandbox())
	}
	return all, err
}

func (s *server) Probe(ctx context.Context) (abi.Probe, error) {
	_, err := s.list(ctx, abi.Selector{Labels: map[string]string{abi.LabelCreate: "probe"}})
	return abi.Probe{Detail: "server at " + strings.TrimSuffix(s.api().url, "/v1")}, err
}

func (s *server) Destroy(ctx context.Context, h abi.Handle) error {
	s.forget(h.Handle)
	if err := s.call(ctx, "DELETE", route(h.Handle), nil, nil); !errors.Is(err, abi.Gone) {
		return err
	}
	return nil
}

func (s *server) Renew(ctx context.Context, r abi.Renew) error {
	expiry := time.Now().Add(time.Duration(r.TTLMS) * time.Millisecond).UTC().Format(time.RFC3339Nano)
	return s.call(ctx, "POST", route(r.Handle)+"/renew-expiration", map[string]string{"expiresAt": expiry}, nil)
}

func (s *server) Pause(ctx context.Context, h abi.Handle) error {
	defer s.forget(h.Handle)
	_, err := s.change(ctx, h.Handle, "pause", "Pausing", "Paused")
	return err
}

func (s *server) Resume(ctx context.Context, h abi.Handle) error {
	info, err := s.change(ctx, h.Handle, "resume", "Resuming", "Running")
	if err != nil {
		return err
	}
	secret, err := token(ctx, info.Metadata)
	if err == nil {
		_, err = s.awaitReady(ctx, h.Handle, secret)
	}
	return err
}

// change asks for a state and waits for it. A server refuses to be asked twice,
// so the state and not the reply says whether it worked.
func (s *server) change(ctx context.Context, id, verb, during, after string) (info sandboxInfo, err error) {
	refusal := s.call(ctx, "POST", route(id)+"/"+verb, nil, nil)
	err = poll(ctx, s.CreateTimeout, func() (err error) {
		if info, err = s.get(ctx, id); err != nil && transient(refusal) {
			return nil // the host tries again
		} else if err != nil {
			return err
		}
		switch state := info.Status.State; {
		case info.state() == abi.StateStopped:
			return s.unusable(ctx, &info)
		case state == after:
			refusal = nil
		case state == during || refusal == nil:
			return errWaiting
		}
		return nil
	})
	if err = cmp.Or(err, refusal); err != nil {
		return info, fmt.Errorf("%s the sandbox %s: %w", verb, id, err)
	}
	return info, nil
}
