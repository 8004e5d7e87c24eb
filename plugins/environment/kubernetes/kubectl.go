package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

// prefix starts the names of Paddock's objects.
const prefix = "paddock-"

// place is a namespace of a cluster. Inside a cluster there is no context, and the namespace may be left to kubectl.
type place struct{ program, context, namespace string }

// place returns where new pods go, which does not change with the current context.
func (c *cluster) place(ctx context.Context) (place, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.home != nil {
		return *c.home, nil
	}
	at := place{c.Program, c.Context, c.Namespace}
	var config struct {
		Contexts []struct {
			Name    string
			Context struct{ Namespace string }
		}
	}
	switch err := at.read(ctx, &config, "config", "view", "--minify"); {
	case len(config.Contexts) > 0:
		at.context = config.Contexts[0].Name
		at.namespace = cmp.Or(at.namespace, config.Contexts[0].Context.Namespace, "default")
	case !cli.Says(err, "current-context must exist"):
		return at, abi.Errorf(abi.BadSettings, "%v", err)
	case guest.StatSecret(ctx, abi.Variable("KUBERNETES_SERVICE_HOST")) != nil:
		// Or kubectl would try localhost:8080, which is some other server's.
		return at, abi.Errorf(abi.BadSettings, "kubectl has no current context: set one, or the parameter context")
	}
	c.home = &at
	return at, nil
}

func (at place) handle(namespace, name string) string {
	return namespace + "/" + name + "@" + at.context
}

// find undoes handle.
func (c *cluster) find(handle string) (at place, name string, err error) {
	pod, context, _ := strings.Cut(handle, "@")
	namespace, name, _ := strings.Cut(pod, "/")
	if !strings.HasPrefix(name, prefix) {
		err = abi.Errorf(abi.Invalid, "%s is not a pod of Paddock's", handle)
	}
	return place{c.Program, context, namespace}, name, err
}

// command has no --request-timeout, with which kubectl passes over the credentials of the pod that it is in.
func (at place) command(args ...string) abi.Process {
	argv := []string{at.program}
	if at.context != "" {
		argv = append(argv, "--context="+at.context)
	}
	if at.namespace != "" {
		argv = append(argv, "--namespace="+at.namespace)
	}
	// A user's preferences could add flags. With few threads, more fit on a machine.
	return abi.Process{Argv: append(argv, args...), Env: map[string]string{"KUBERC": "off", "GOMAXPROCS": "1"}}
}

func (at place) do(ctx context.Context, args ...string) (abi.Data, error) {
	return at.send(ctx, nil, args...)
}

// send gives a subcommand an object, if there is one, on its stdin.
func (at place) send(ctx context.Context, o object, args ...string) (abi.Data, error) {
	p := at.command(args...)
	p.TimeoutMS, p.MaxOutput = 100_000, 1<<30
	if o != nil {
		p.Argv, p.Stdin = append(p.Argv, "--filename=-"), guest.JSON(o)
	}
	stdout, err := cli.Run(ctx, at.program+" "+args[0], "install kubectl", p)
	if !errors.Is(err, abi.Internal) {
		return stdout, err
	}
	failure := abi.AsError(err)
	switch {
	case cli.Says(err, "(notfound)") && cli.Says(err, `pods "`):
		failure.Code = abi.Gone
	case cli.Says(err, "must be logged in", "provide credentials", " cannot create resource", " cannot get resource",
		" cannot list resource", " cannot delete resource", " cannot patch resource"):
		failure.Code = abi.Unauthorized
	case cli.Says(err, "connection refused", "was refused", "unable to connect", "timeout", "eof", "connection reset",
		"(toomanyrequests)", "(internalerror)", "(serviceunavailable)", "(conflict)", "connection lost"):
		failure.Code, failure.Retry = abi.Unreachable, true
		failure.Started = !cli.Says(err, "refused", "(toomanyrequests)", "(conflict)")
	}
	return stdout, failure
}

func (at place) read(ctx context.Context, into any, args ...string) error {
	printed, err := at.do(ctx, append(args, "--output=json")...)
	if err != nil {
		return err
	}
	return guest.ReadJSON(ctx, printed, into)
}
