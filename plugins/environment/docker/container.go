package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/cli"
)

func (d *docker) inspect(ctx context.Context, handle, format string) (string, error) {
	return d.do(ctx, "container", "inspect", "--format", format, "--", handle)
}

var states = map[string]string{"created": abi.StatePending, "running": abi.StateRunning, "paused": abi.StatePaused}

func (d *docker) List(ctx context.Context, s abi.Selector) (found abi.Sandboxes, err error) {
	args := []string{"ps", "--all", "--quiet", "--filter=label=" + abi.LabelCreate}
	for key, value := range s.Labels {
		args = append(args, "--filter=label="+key+"="+value)
	}
	ids, err := d.do(ctx, args...)
	if err != nil {
		return found, err
	}
	groups, err := d.listGroups(ctx, s, args[3:])
	if err != nil {
		return found, err
	}
	for batch := range slices.Chunk(strings.Fields(ids), 200) {
		described, err := d.describe(ctx, batch...)
		if err != nil && !errors.Is(err, abi.Gone) { // the rest are still described
			return found, err
		}
		for _, box := range described {
			if strings.HasPrefix(box.Handle, containerPrefix) && s.Matches(box.Labels) {
				found.Sandboxes = append(found.Sandboxes, box)
				delete(groups, box.Handle)
			}
		}
	}
	found.Sandboxes = slices.AppendSeq(found.Sandboxes, maps.Values(groups))
	return found, nil
}

// describe returns those of the containers that exist, and Gone if any does not.
func (d *docker) describe(ctx context.Context, ids ...string) (found []abi.Sandbox, err error) {
	const format = `{"Name":{{json .Name}},"Status":{{json .State.Status}},"Created":{{json ` +
		`.Created}},"Labels":{{json .Config.Labels}}}`
	printed, failure := d.run(ctx, abi.Process{
		Argv: append([]string{"container", "inspect", "--format", format, "--"}, ids...), TimeoutMS: 100_000,
	})
	lines, err := guest.Read(ctx, printed)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		var c struct {
			Name, Status, Created string
			Labels                map[string]string
		}
		if err := guest.ReadJSON(ctx, abi.Text(line), &c); err != nil {
			return nil, err
		}
		// A snapshot blanks the labels that it cannot remove.
		maps.DeleteFunc(c.Labels, func(_, value string) bool { return value == "" })
		box := abi.Sandbox{
			Handle: path.Base(c.Name), State: cmp.Or(states[c.Status], abi.StateStopped), Labels: c.Labels,
		}
		if created, err := time.Parse(time.RFC3339, c.Created); err == nil {
			box.CreatedMS = created.UnixMilli()
		}
		found = append(found, box)
	}
	return found, failure
}

func (d *docker) Pause(ctx context.Context, h abi.Handle) error {
	return d.reach(ctx, "pause", h.Handle, abi.StatePaused)
}

func (d *docker) Resume(ctx context.Context, h abi.Handle) error {
	return d.reach(ctx, "unpause", h.Handle, abi.StateRunning)
}

// reach brings a container to a state that it may already be in.
func (d *docker) reach(ctx context.Context, verb, handle, state string) error {
	_, failure := d.do(ctx, verb, "--", handle)
	if failure == nil {
		return nil
	}
	status, err := d.inspect(ctx, handle, "{{.State.Status}}")
	switch {
	case err != nil || states[status] == state:
		return err
	case states[status] == "":
		return abi.Errorf(abi.Gone, "the container %s has stopped", handle)
	}
	return failure
}

func (d *docker) SetNetwork(ctx context.Context, req abi.SetNetwork) error {
	printed, err := d.inspect(ctx, req.Handle, "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}")
	if err != nil {
		return err
	}
	wanted := ""
	if req.Network.IsPublic() {
		wanted = d.namedNetwork()
	}
	joined := strings.Fields(printed)
	for _, name := range joined {
		if name != wanted {
			if _, err := d.do(ctx, "network", "disconnect", "--", name, req.Handle); err != nil {
				return err
			}
		}
	}
	if wanted != "" && !slices.Contains(joined, wanted) {
		_, err = d.do(ctx, "network", "connect", "--", wanted, req.Handle)
	}
	return err
}

// namedNetwork returns the one that a container is on while its policy is public, if that may change. Rootless
// Podman's default has no name, and cannot be left.
func (d *docker) namedNetwork() string {
	if d.isPodman() {
		return cmp.Or(d.Network, "podman")
	}
	return cmp.Or(d.Network, "bridge")
}

func (d *docker) DeleteVolume(ctx context.Context, v abi.Volume) error {
	_, err := d.do(ctx, "volume", "rm", "--", volumePrefix+v.Name)
	return cli.Unless(err, "no such volume")
}
