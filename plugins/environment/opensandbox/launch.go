package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// option is a part of a create that only some servers take, and that a sandbox can do without.
type option struct {
	// name is in the server's refusal of it.
	name string
	// drop takes it out of a request, and reports whether that changed anything.
	drop func(*server, *createRequest) bool
	// loss, if any, is for the user to know.
	loss string
}

var options = []option{
	{name: "secureaccess", drop: func(_ *server, req *createRequest) bool {
		had := req.SecureAccess
		req.SecureAccess = false
		return had
	}},
	// The server then makes a token of its own.
	{name: "execd_access_token", drop: func(_ *server, req *createRequest) bool {
		_, had := req.Env[tokenVariable]
		delete(req.Env, tokenVariable)
		return had
	}},
	// Only a task's: a limit that the operator set is never dropped.
	{name: "resourcelimits.disk",
		loss: "the server cannot limit a sandbox's storage, so tasks run without their limits on it",
		drop: func(s *server, req *createRequest) bool {
			if _, had := req.ResourceLimits[storage]; !had || quantities(s.Resources)[storage] != "" {
				return false
			}
			delete(req.ResourceLimits, storage)
			return true
		}},
}

// negotiate launches a sandbox with as much of the request as the server takes.
func (s *server) negotiate(ctx context.Context, req *createRequest) (sandboxInfo, error) {
	s.mu.Lock()
	for _, o := range options {
		if s.declined[o.name] {
			o.drop(s, req)
		}
	}
	s.mu.Unlock()
	for {
		info, err := s.launchWithRoom(ctx, req)
		if wanted := max(s.LifecycleSeconds, minLifetime); overLifetime(err) && req.Timeout > wanted {
			req.Timeout = wanted // the host will have to renew it
			continue
		}
		r := refused(err)
		i := slices.IndexFunc(options, func(o option) bool { return r.status == 400 && mentions(r.message, o.name) })
		if i < 0 || !options[i].drop(s, req) {
			return info, err
		}
		if s.decline(options[i].name) && options[i].loss != "" {
			guest.Warnf(ctx, "%s", options[i].loss)
		}
	}
}

// decline notes that the server has refused something, and reports whether that is news.
func (s *server) decline(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.declined[name]
	s.declined[name] = true
	return !known
}

const quotaExceeded = "KUBERNETES::QUOTA_EXCEEDED"

// launchWithRoom waits for a full quota to have room, which it gets as other sandboxes end.
func (s *server) launchWithRoom(ctx context.Context, req *createRequest) (info sandboxInfo, err error) {
	waited := poll(ctx, s.CreateTimeout, func() error {
		info, err = s.launch(ctx, req)
		if r := refused(err); r.code != quotaExceeded || neverFits(r.message) {
			return nil
		}
		if s.decline(quotaExceeded) {
			guest.Warnf(ctx, "the server's quota is full, so new sandboxes wait for room (%s)", refused(err).message)
		}
		return errWaiting
	})
	if waited != nil && !errors.Is(waited, errWaiting) {
		return info, waited
	}
	return info, err
}

// neverFits reports whether Kubernetes refused a pod with none of the quota in use.
// It says "requested: cpu=2, used: cpu=0, limited: cpu=1".
func neverFits(message string) bool {
	_, rest, _ := strings.Cut(message, ", used: ")
	used, _, found := strings.Cut(rest, ", limited: ")
	return found && !slices.ContainsFunc(strings.Split(used, ","), func(amount string) bool {
		return !strings.HasSuffix(amount, "=0")
	})
}

// launch sends a create. If it cannot tell what came of that, it looks.
func (s *server) launch(ctx context.Context, req *createRequest) (info sandboxInfo, err error) {
	if err := ctx.Err(); err != nil {
		return info, err
	}
	post := s.api().request("POST", "/sandboxes", req)
	post.IdleTimeoutMS = s.CreateTimeout.ms()
	// The server finishes a create whose caller has gone, so hear it out.
	if err = s.exchange(context.WithoutCancel(ctx), post, &info); err == nil && info.ID == "" {
		return info, abi.Errorf(abi.BadSettings, "the reply to a create names no sandbox; %s", s.checkService())
	}
	if err == nil || !abi.AsError(err).Started {
		return info, err
	}

	// The server's own verdict is final. Without one it may still be at work,
	// and surely is if a gateway tired of waiting.
	r := refused(err)
	patience := min(s.ReadyTimeout, 2)
	switch {
	case strings.HasPrefix(r.code, "KUBERNETES::POD_"):
		return info, err // a list may still show the pod that it has deleted
	case r.code != "":
		patience = 0
	case r.status == 504:
		patience = s.CreateTimeout
	}
	lookup := poll(ctx, patience, func() error {
		return s.findCreated(ctx, req.Metadata[abi.LabelCreate], &info)
	})
	switch {
	case lookup == nil:
		return info, nil
	case errors.Is(lookup, errWaiting) && patience == 0:
		r.wire.Started = false
	}
	return info, err
}

func (s *server) findCreated(ctx context.Context, label string, info *sandboxInfo) error {
	var found []sandboxInfo
	err := persist(ctx, func() (err error) {
		found, err = s.list(ctx, abi.Selector{Labels: map[string]string{abi.LabelCreate: label}})
		return err
	})
	if err != nil || len(found) == 0 {
		return cmp.Or[error](err, errWaiting)
	}
	*info = found[0]
	return nil
}

func mentions(text string, words ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func overLifetime(err error) bool {
	r := refused(err)
	return r.status == 400 && mentions(r.message, "timeout")
}

// explainCreate says what to check. A mistake in the operator's parameters would
// fail every trial and so stops the run; one in a task's spec fails that task.
func (s *server) explainCreate(err error, spec *abi.SandboxSpec, req *createRequest) error {
	r := refused(err)
	fail := func(operators bool, format string, args ...any) *abi.Error {
		failure := abi.Errorf(abi.StartFailed, "the server could not create the sandbox (%s); %s",
			r.says(), fmt.Sprintf(format, args...))
		failure.Started = r.wire.Started
		if operators {
			failure.Code = abi.BadSettings
		}
		return failure
	}
	invalid := r.status == 400 || r.status == 422
	switch {
	case errors.Is(err, errSilent), r.status == 504 && r.code == "":
		return &abi.Error{Code: abi.Unreachable, Retry: true, Started: true, Message: fmt.Sprintf(
			"the server did not create the sandbox within %g s, and may still be pulling its image; "+
				"check the server's load and logs, then raise create_timeout_seconds", float64(s.CreateTimeout))}
	case r.status == 0 || errors.Is(err, abi.Unauthorized):
		return err
	case r.code == quotaExceeded && neverFits(r.message):
		return fail(spec.Resources == abi.Resources{},
			"one sandbox is more than the whole quota: lower resources, or raise the quota")
	case r.code == quotaExceeded:
		return fail(false,
			"the quota had no room for %g s: lower --concurrency, or raise the quota or create_timeout_seconds",
			float64(s.CreateTimeout))
	case strings.HasPrefix(r.code, "KUBERNETES::POD_"):
		return fail(false,
			"check that the cluster can pull the image and has room for the pod, and that entrypoint keeps running")
	case strings.HasSuffix(r.code, "IMAGE_PULL_FAILED"):
		final := mentions(r.message, "manifest unknown", "not found", "denied", "unauthorized", "invalid reference",
			"no matching manifest")
		return fail(final && spec.Image == s.Image,
			"check the name of the image %s, the credentials for its registry (registry_auth, or the server's own), "+
				"and the Docker or Kubernetes logs", spec.Image)
	case strings.HasPrefix(r.code, "SNAPSHOT::") && r.status < 500:
		return fail(spec.Snapshot == "", "check that the snapshot %s exists and is ready", req.SnapshotID)
	case overLifetime(err):
		return fail(true, "lower lifecycle_seconds")
	case req.NetworkPolicy != nil && invalid && mentions(r.message, "egress", "networkpolicy", "network_policy"):
		return fail(true, "%s", cannotEnforce)
	case r.status >= 500 && mentions(r.message, "port is already allocated", "address already in use"):
		clash := fail(false, "two creates chose the same port: lower max_creates")
		clash.Retry = true
		return clash
	case invalid && (strings.HasPrefix(r.code, "VOLUME::") || mentions(r.message, "volume")):
		return fail(true, "check volumes, and the host paths that the server allows")
	case (invalid || strings.HasSuffix(r.code, "START_FAILED")) &&
		mentions(r.message, "cpu", "memory", "gpu", "resource"):
		return fail(spec.Resources == abi.Resources{} || mentions(r.message, "resourcelimits.disk"),
			"check that the server's runtime accepts the keys, units and sizes in resources: %v", req.ResourceLimits)
	case invalid:
		return fail(spec.Platform == "" && len(spec.Env) == 0 && spec.Image == s.Image,
			"check the Environment's parameters and the task's sandbox")
	case strings.HasSuffix(r.code, "START_FAILED"):
		return fail(false, "check the server's runtime, and the Docker or Kubernetes logs")
	}
	return err
}
