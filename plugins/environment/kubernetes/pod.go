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

// pod is what the cluster says of one.
type pod struct {
	Metadata struct{ Namespace, DeletionTimestamp string }
	Spec     struct {
		Containers []struct {
			Resources struct{ Limits map[string]string }
		}
	}
	Status struct {
		Phase, Reason, Message, PodIP string
		Conditions                    []struct{ Type, Status, Reason, Message string }
		ContainerStatuses             []status
	}
}

type status struct {
	Name, ImageID string
	State         struct{ Waiting, Terminated *state }
}

type state struct {
	Reason, Message string
	ExitCode        int
}

// get is Gone, with the cluster's last word on it, for a pod that was deleted.
func (at place) get(ctx context.Context, name string) (p pod, err error) {
	if err = at.read(ctx, &p, "get", "pod/"+name); errors.Is(err, abi.Gone) {
		err = abi.Errorf(abi.Gone, "the pod %s was deleted%s", name,
			at.lastEvent(ctx, name, "Evict", "Preempt", "Deadline", "NodeNotReady"))
	}
	return p, err
}

// lastEvent returns the end of a sentence, which is empty if no event's reason has any of the words.
func (at place) lastEvent(ctx context.Context, name string, words ...string) string {
	var events struct {
		Items []struct{ Reason, Message string }
	}
	_ = at.read(ctx, &events, "get", "events", "--field-selector=involvedObject.name="+name) // they only explain
	said := ""
	for _, e := range events.Items {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(e.Reason, word) }) {
			said = ": " + e.Reason + ": " + e.Message
		}
	}
	return said
}

func (p *pod) main() status {
	for _, s := range p.Status.ContainerStatuses {
		if s.Name == containerName {
			return s
		}
	}
	return status{}
}

// What keeps a pod from starting.
const (
	causeNode     = "a node"
	causeImage    = "an image"
	causeSettings = "settings"
)

func (p *pod) obstacle() (cause, words string) {
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return causeNode, c.Message
		}
	}
	switch waiting := cmp.Or(p.main().State.Waiting, &state{}); {
	case strings.Contains(waiting.Reason, "Image"):
		return causeImage, waiting.Reason + ": " + waiting.Message
	case waiting.Reason == "CreateContainerConfigError":
		return causeSettings, waiting.Message
	}
	return "", ""
}

// disruption says why the cluster itself ended a pod, if it did.
func (p *pod) disruption() string {
	for _, c := range p.Status.Conditions {
		if c.Type == "DisruptionTarget" && c.Status == "True" && p.Status.Reason == "" {
			return c.Reason + ": " + c.Message
		}
	}
	switch {
	case p.Status.Reason != "":
		return p.Status.Reason + ": " + strings.TrimSpace(p.Status.Message)
	case p.Metadata.DeletionTimestamp != "":
		return "it is being deleted"
	}
	return ""
}

func (p *pod) hasStopped() bool {
	return p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" || p.main().State.Terminated != nil ||
		p.Metadata.DeletionTimestamp != ""
}

// explainStop is for a pod that has stopped.
func (c *cluster) explainStop(p *pod) string {
	if why := p.disruption(); why != "" {
		return "was ended by the cluster: " + why
	}
	end := cmp.Or(p.main().State.Terminated, &state{})
	said := fmt.Sprintf("has stopped with status %d: %s %s", end.ExitCode, end.Reason, strings.TrimSpace(end.Message))
	if end.ExitCode < 128 && c.KeepEntrypoint {
		said += "; if its image has an ENTRYPOINT that does not run its arguments, set keep_entrypoint to false"
	}
	return strings.TrimSpace(said)
}

func (c *cluster) checkRunning(ctx context.Context, at place, name string) error {
	p, err := at.get(ctx, name)
	if err == nil && p.hasStopped() {
		return abi.Errorf(abi.Gone, "the pod %s %s", name, c.explainStop(&p))
	}
	return err
}

// Inspect blames a sandbox only for its own limits. An eviction for the node's sake says nothing of it.
func (c *cluster) Inspect(ctx context.Context, h abi.Handle) (abi.Condition, error) {
	at, name, err := c.find(h.Handle)
	if err != nil {
		return abi.Condition{}, err
	}
	p, err := at.get(ctx, name)
	if err != nil || !p.hasStopped() {
		return abi.Condition{}, err
	}
	why, end := p.disruption(), cmp.Or(p.main().State.Terminated, &state{})
	return abi.Condition{
		OutOfMemory: why == "" && end.Reason == "OOMKilled" && p.Spec.Containers[0].Resources.Limits["memory"] != "",
		KilledInside: strings.Contains(why, "exceeds the total limit of containers") ||
			strings.Contains(why, "exceeded its local ephemeral storage limit"),
		Detail: cmp.Or(why, end.Reason),
	}, nil
}

func (at place) remove(ctx context.Context, name string) error {
	_, err := at.do(ctx, "delete", "--ignore-not-found", "--wait=false", "pod/"+name)
	return err
}

func (c *cluster) Destroy(ctx context.Context, h abi.Handle) error {
	at, name, err := c.find(h.Handle)
	if err != nil {
		return err
	}
	return at.remove(ctx, name)
}

var states = map[string]string{"Pending": abi.StatePending, "Running": abi.StateRunning}

func (c *cluster) List(ctx context.Context, s abi.Selector) (found abi.Sandboxes, err error) {
	at, err := c.place(ctx)
	if err != nil {
		return found, err
	}
	selector := abi.LabelCreate
	for key, value := range s.Labels {
		selector += "," + key + "=" + value
	}
	const rows = `{range .items[*]}{.metadata.namespace} {.metadata.name} {.status.phase} {.metadata.labels}{"\n"}{end}`
	printed, err := at.do(ctx, "get", "pods", "--selector="+selector, "--output=jsonpath="+rows)
	if err != nil {
		return found, err
	}
	var text strings.Builder
	for from := int64(0); from < printed.Len() && err == nil; from += abi.MaxRead {
		var part string
		part, err = guest.Read(ctx, printed.Slice(from, from+abi.MaxRead))
		text.WriteString(part)
	}
	for line := range strings.Lines(text.String()) {
		if row := strings.Fields(line); len(row) == 4 && strings.HasPrefix(row[1], prefix) {
			box := abi.Sandbox{Handle: at.handle(row[0], row[1]), State: cmp.Or(states[row[2]], abi.StateStopped)}
			err = errors.Join(err, guest.ReadJSON(ctx, abi.Text(row[3]), &box.Labels))
			found.Sandboxes = append(found.Sandboxes, box)
		}
	}
	return found, err
}
