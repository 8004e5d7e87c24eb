package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

// details are what "container inspect" prints. Docker's versions and Podman each
// leave some out, which a template that named them would fail on.
type details struct {
	ID    string `json:"Id"`
	Image string
	State struct {
		Status, StartedAt, FinishedAt string
		ExitCode                      int
		OOMKilled                     bool
		Health                        *struct {
			Status string
			Log    []struct{ End string }
		}
	}
	Args   []string
	Config struct {
		WorkingDir  string
		Healthcheck struct{ Interval time.Duration }
	}
	HostConfig  struct{ Memory int64 }
	GraphDriver *struct{ Data map[string]string }
}

func (d *docker) details(ctx context.Context, handle string) (c details, err error) {
	// With a template for JSON, some versions of Podman print a list, and Docker does not.
	printed, err := d.run(ctx, abi.Process{Argv: []string{"container", "inspect", "--", handle}, TimeoutMS: 100_000})
	var found []details
	if err == nil {
		err = guest.ReadJSON(ctx, printed, &found)
	}
	if err != nil || len(found) != 1 {
		return c, cmp.Or[error](err, abi.Errorf(abi.Gone, "the container %s is not listed", handle))
	}
	return found[0], nil
}

func (c *details) footprint() abi.Footprint {
	f := abi.Footprint{Cgroup: c.ID}
	if c.GraphDriver != nil {
		f.Dir = c.GraphDriver.Data["UpperDir"]
	}
	return f
}

// checkHealth runs a container's check if that is overdue. Podman leaves it to systemd, which may not be there.
func (d *docker) checkHealth(ctx context.Context, c *details) {
	if !d.isPodman() {
		return
	}
	var last time.Time
	for _, check := range c.State.Health.Log {
		last, _ = time.Parse(time.RFC3339, check.End) // one that cannot be read was long ago
	}
	if time.Since(last) > c.Config.Healthcheck.Interval {
		_, _ = d.do(ctx, "healthcheck", "run", c.ID) // the container's state has the result
	}
}

// awaitHealth waits for the image's HEALTHCHECK, which says that its services are up.
func (d *docker) awaitHealth(ctx context.Context, handle string, c details) (err error) {
	for ; err == nil && c.State.Health != nil && c.State.Status == "running"; c, err = d.details(ctx, handle) {
		switch c.State.Health.Status {
		case "starting":
			d.checkHealth(ctx, &c)
		case "unhealthy":
			return abi.Errorf(abi.StartFailed, "the image's HEALTHCHECK keeps failing")
		default:
			return nil
		}
		if err := guest.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
	return err
}

// Inspect says nothing of a container that was stopped by way of the daemon.
func (d *docker) Inspect(ctx context.Context, h abi.Handle) (abi.Condition, error) {
	c, err := d.details(ctx, h.Handle)
	if err != nil || states[c.State.Status] != "" {
		return abi.Condition{}, err
	}
	events, err := d.events(ctx, h.Handle, &c)
	if err != nil || slices.Contains(events, "kill") || slices.Contains(events, "stop") {
		return abi.Condition{}, err
	}
	// The daemon forgets its events when it restarts, and after some hundreds more.
	witnessed := slices.Contains(events, "die") || slices.Contains(events, "died")
	// Where idle is the first process, nothing inside can end it.
	underEntrypoint := !slices.Equal(c.Args, []string{"-c", container.Idle}) && !slices.Equal(c.Args, []string{"idle"})
	signaled := c.State.ExitCode > 128 && c.State.ExitCode < 255
	return abi.Condition{
		OutOfMemory:  c.State.OOMKilled && c.HostConfig.Memory > 0,
		KilledInside: witnessed && underEntrypoint && signaled && !c.State.OOMKilled,
	}, nil
}

// events returns what the daemon remembers of a container that has stopped.
func (d *docker) events(ctx context.Context, handle string, c *details) ([]string, error) {
	finished, err := time.Parse(time.RFC3339, c.State.FinishedAt)
	if err != nil {
		return nil, err
	}
	printed, err := d.do(ctx, "events", "--filter=container="+handle, "--format", "{{json .}}",
		"--since="+c.State.StartedAt, "--until="+finished.Add(2*time.Second).Format(time.RFC3339))
	var events []string
	for line := range strings.Lines(printed) {
		var event struct{ Action, Status string } // Docker's name for it, and Podman's
		if err := guest.ReadJSON(ctx, abi.Text(line), &event); err != nil {
			return nil, err
		}
		events = append(events, event.Action, event.Status)
	}
	return events, err
}
