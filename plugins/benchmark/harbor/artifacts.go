package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/grade"
)

const manifestName = "manifest.json"

// look prints the kind of each path after the first two, and which of those two
// hold something. The workspace is made again, since no command could start without it.
const look = `
mkdir -p "$WORKSPACE"
for dir in "$1" "$2"; do
	if [ -n "$(ls -A "$dir" 2>/dev/null)" ]; then echo used; else echo empty; fi
done
shift 2
for name; do
	if [ -d "$name" ]; then echo directory; elif [ -f "$name" ]; then echo file; else echo other; fi
done`

// gather runs the collect hooks, keeps the agent's logs and artifacts, and returns
// the artifacts that exist. What cannot be had does not fail the trial.
func (s *step) gather(ctx context.Context) (found []artifact, err error) {
	for _, c := range s.Collect {
		if _, err := grade.Do(ctx, c.Service.box(), "collect hook", bash(c.Command, c.User, c.TimeoutMS)); err != nil {
			guest.Warnf(ctx, "%v", err)
		}
	}
	paths := []string{agentLogs, artifactsDir}
	for i, a := range s.Artifacts {
		if !path.IsAbs(a.Source) {
			a.Source = s.workspace + "/" + a.Source
		}
		s.Artifacts[i].Source = path.Clean(a.Source)
		paths = append(paths, s.Artifacts[i].Source)
	}
	seen, err := s.admin(ctx, guest.Main, "look for the artifacts", look, paths...)
	if err != nil {
		return nil, err
	}
	kinds := strings.Fields(seen)
	if len(kinds) != len(paths) {
		return nil, fmt.Errorf("look for the artifacts: unexpected output %.200q", seen)
	}
	for i := range s.Artifacts {
		if s.Artifacts[i].kind = kinds[2+i]; s.Artifacts[i].Service != "" {
			s.Artifacts[i].kind = s.kindInService(ctx, s.Artifacts[i])
		}
	}
	if kinds[0] == "used" {
		s.keep(ctx, guest.Main, artifact{Source: agentLogs, Destination: "agent"})
	}
	// A task that names this directory itself may exclude some of it.
	if kinds[1] == "used" && !slices.Contains(paths[2:], artifactsDir) {
		published := artifact{Source: artifactsDir, Destination: artifactsDir[1:], kind: abi.TypeDirectory}
		s.Artifacts = slices.Insert(s.Artifacts, 0, published)
	}
	found = slices.DeleteFunc(slices.Clone(s.Artifacts), func(a artifact) bool { return a.kind == abi.TypeOther })
	return found, s.keepArtifacts(ctx)
}

// kindInService takes an artifact of a service that has stopped for one that is missing.
func (s *step) kindInService(ctx context.Context, a artifact) string {
	const kind = `if [ -d "$1" ]; then echo directory; elif [ -f "$1" ]; then echo file; fi`
	seen, err := s.admin(ctx, a.Service.box(), "look for "+a.Source, kind, a.Source)
	if err != nil {
		guest.Warnf(ctx, "%v", err)
	}
	return cmp.Or(strings.TrimSpace(seen), abi.TypeOther)
}

// keepArtifacts saves them among the trial's files, with a manifest.
func (s *step) keepArtifacts(ctx context.Context) error {
	if s.Artifacts == nil {
		return nil
	}
	type entry struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
		Status      string `json:"status"`
	}
	manifest := struct {
		Format    int     `json:"format"`
		Artifacts []entry `json:"artifacts"`
	}{Format: 1}
	for _, a := range s.Artifacts {
		a.Destination = path.Join("artifacts", a.Destination)
		status := "skipped"
		if !slices.ContainsFunc(manifest.Artifacts, func(e entry) bool { return e.Destination == a.Destination }) {
			status = s.keep(ctx, a.Service.box(), a)
		}
		manifest.Artifacts = append(manifest.Artifacts, entry{a.Source, a.Destination, status})
	}
	return guest.Save(ctx, abi.File{Path: s.file("artifacts/" + manifestName), Data: guest.JSON(manifest)})
}

// keep saves a file or directory among the trial's, and says how that went.
func (s *step) keep(ctx context.Context, box guest.Sandbox, a artifact) (status string) {
	switch err := box.Collect(ctx, a.Source, s.file(a.Destination), a.Exclude...); {
	case err == nil:
		return "ok"
	case errors.Is(err, abi.NotFound):
		return "missing"
	default:
		guest.Warnf(ctx, "could not keep %s: %v", a.Source, err)
		return "failed"
	}
}
