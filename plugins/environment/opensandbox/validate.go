package main

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type problems []abi.Problem

func (p *problems) add(field, format string, args ...any) {
	*p = append(*p, abi.Problem{Field: field, Message: fmt.Sprintf(format, args...)})
}

// checkPath reports whether name is absolute, free of ".." and not the root.
func (p *problems) checkPath(field, name string) bool {
	switch {
	case !path.IsAbs(name):
		p.add(field, "%q is not an absolute path", name)
	case climbs(name):
		p.add(field, `%q must not contain ".."`, name)
	case path.Clean(name) == "/":
		p.add(field, "must not be the root directory")
	default:
		return true
	}
	return false
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func (s *server) Validate(ctx context.Context) []abi.Problem {
	var p problems
	if strings.HasSuffix(strings.TrimRight(s.Domain, "/"), "/v1") || strings.ContainsAny(s.Domain, "?#") {
		p.add("domain", "expected the service's root address, without /v1 or a query")
	}
	if s.Image != "" && s.SnapshotID != "" {
		p.add("snapshot", "cannot be set together with image")
	}
	if !path.IsAbs(s.Workspace) {
		p.add("default_workspace_root", "%q is not an absolute path", s.Workspace)
	}
	if _, ok := s.EnvVariables[tokenVariable]; ok {
		p.add("env_variables/"+tokenVariable, "is Paddock's to set: each sandbox gets a token of its own")
	}
	for _, registry := range slices.Sorted(maps.Keys(s.RegistryAuth)) {
		if registryOf(registry+"/image") != registry {
			p.add("registry_auth/"+registry,
				"expected a registry's host name as images spell it, such as docker.io or registry.example.com:5000")
		}
	}
	for i, m := range s.SharedStorage {
		field := "shared_storage/" + strconv.Itoa(i)
		if p.checkPath(field+"/host_path", m.HostPath) {
			if info, err := guest.Stat(ctx, path.Clean(m.HostPath)); err != nil || info.Type != abi.TypeDirectory {
				p.add(field+"/host_path", "%q is not a directory on this machine", m.HostPath)
			}
		}
		p.checkPath(field+"/env_path", m.EnvPath)
	}
	for i, v := range s.Volumes {
		field := "volumes/" + strconv.Itoa(i)
		p.checkPath(field+"/path", v.Path)
		if (v.HostPath == "") == (v.PVC == "") {
			p.add(field, "expected either host_path or pvc")
		} else if v.HostPath != "" {
			p.checkPath(field+"/host_path", v.HostPath)
		}
		if path.IsAbs(v.SubPath) || climbs(v.SubPath) {
			p.add(field+"/sub_path", `expected a relative path without ".."`)
		}
	}
	p.checkMetadata(s.Metadata)
	p.checkResources("resources", s.Resources)
	p.checkResources("resource_requests", s.ResourceRequests)
	return p
}

func (p *problems) checkResources(field string, resources map[string]string) {
	setBy := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(resources)) {
		if _, err := quantity(key, resources[key]); err != nil {
			p.add(field+"/"+key, "%v", err)
		}
		if other := setBy[resourceOf(key)]; other != "" {
			p.add(field+"/"+key, "sets the same limit as %s; keep one", other)
		}
		setBy[resourceOf(key)] = key
	}
}

func (p *problems) checkMetadata(metadata map[string]string) {
	const rule = `at most 63 letters, digits, ".", "_" and "-", with a letter or digit at each end`
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		_, name := path.Split(key)
		switch value := metadata[key]; {
		case strings.HasPrefix(key, "paddock.") || strings.HasPrefix(key, "opensandbox.io/"):
			p.add("metadata/"+key, `names that start with "paddock." or "opensandbox.io/" are reserved`)
		case !isLabel(name) || strings.Count(key, "/") > 1:
			p.add("metadata/"+key, "expected a name of %s", rule)
		case value != "" && !isLabel(value):
			p.add("metadata/"+key, "expected a value of %s", rule)
		}
	}
}

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func isLabel(text string) bool {
	return text != "" && len(text) <= 63 && strings.Trim(text, "._-") == text &&
		strings.Trim(text, alphanumerics+"._-") == ""
}
