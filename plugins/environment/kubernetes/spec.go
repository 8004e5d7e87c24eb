package main

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

const containerName = "sandbox"

// pod returns the one for a spec. Each of dirs gets an empty volume that any user can write.
func (c *cluster) pod(name string, spec *abi.SandboxSpec, dirs []string) object {
	labels := object{"app.kubernetes.io/managed-by": "paddock"}
	for key, value := range spec.Labels {
		labels[key] = value
	}
	switch {
	case spec.Witness:
		labels[networkLabel] = witness
	case !spec.Network.IsPublic():
		labels[networkLabel] = closed
	}
	var volumes, mounts, pullSecrets []any
	mount := func(at string, readOnly bool, kind string, source object) {
		name := "paddock-" + strconv.Itoa(len(volumes))
		volumes = append(volumes, object{"name": name, kind: source})
		mounts = append(mounts, object{"name": name, "mountPath": at, "readOnly": readOnly})
	}
	for _, v := range spec.Volumes {
		mount(v.Path, v.ReadOnly, "persistentVolumeClaim", object{"claimName": prefix + v.Name})
	}
	for _, dir := range dirs {
		mount(dir, false, "emptyDir", object{})
	}
	for _, name := range c.PullSecrets {
		pullSecrets = append(pullSecrets, object{"name": name})
	}
	main := c.container(spec)
	main["volumeMounts"] = mounts
	body := object{
		"containers": []any{main}, "volumes": volumes, "imagePullSecrets": pullSecrets,
		"nodeSelector": c.nodes(spec.Platform), "tolerations": c.Tolerations,
		"restartPolicy": "Never", "terminationGracePeriodSeconds": 0,
		"activeDeadlineSeconds": c.lifetime(spec),
		// Nothing in it is to learn of the cluster.
		"automountServiceAccountToken": false, "enableServiceLinks": false,
		"securityContext": c.security(),
	}
	if c.RuntimeClass != "" {
		body["runtimeClassName"] = c.RuntimeClass
	}
	// An autoscaler would evict it to free a node.
	notes := object{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
	pod := object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"annotations": notes}, "spec": body}
	overlay(pod, c.PodTemplate)
	overlay(pod, object{"metadata": object{"name": name, "labels": labels}})
	return pod
}

// lifetime is in seconds. It allows for the start, which it includes, and cannot be raised later.
func (c *cluster) lifetime(spec *abi.SandboxSpec) int64 {
	return max(c.Lifetime, spec.MinLifetimeMS/1000+1800)
}

func (c *cluster) container(spec *abi.SandboxSpec) object {
	var env []any
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		// Kubernetes expands $(NAME), and halves $$.
		env = append(env, object{"name": name, "value": strings.ReplaceAll(spec.Env[name], "$", "$$")})
	}
	main := object{
		"name": containerName, "image": spec.Image, "imagePullPolicy": "IfNotPresent", "env": env,
		"resources": c.resources(spec), "terminationMessagePolicy": "FallbackToLogsOnError",
	}
	if idle := []string{"/bin/sh", "-c", container.Idle}; c.KeepEntrypoint && !spec.Witness {
		main["args"] = idle
	} else {
		main["command"] = idle
	}
	if c.UID != nil && *c.UID != 0 {
		main["securityContext"] = object{
			"allowPrivilegeEscalation": false, "capabilities": object{"drop": []any{"ALL"}},
		}
	}
	return main
}

func (c *cluster) security() object {
	security := object{"seccompProfile": object{"type": "RuntimeDefault"}} // as under Docker
	if c.UID != nil {
		maps.Copy(security,
			object{"runAsUser": *c.UID, "runAsGroup": *c.UID, "fsGroup": *c.UID, "runAsNonRoot": *c.UID != 0})
	}
	return security
}

func (c *cluster) resources(spec *abi.SandboxSpec) object {
	limits, requests := object{}, object{}
	// With nothing reserved, the scheduler would put any number on a node.
	set := func(name, unit string, limit, request, usual float64) {
		request = cmp.Or(request, limit, usual)
		if limit > 0 {
			limits[name], request = fmt.Sprintf("%.0f%s", limit, unit), min(request, limit)
		}
		requests[name] = fmt.Sprintf("%.0f%s", request, unit)
	}
	wanted := spec.Resources
	set("cpu", "m", 1000*cmp.Or(wanted.CPUs, c.CPUs), 1000*c.RequestCPUs, 250)
	set("memory", "Mi", float64(cmp.Or(wanted.MemoryMB, c.MemoryMB)), float64(c.RequestMemoryMB), 256)
	if wanted.StorageMB > 0 { // few tasks use what they ask for, so little is reserved
		set("ephemeral-storage", "Mi", float64(wanted.StorageMB), 256, 0)
	}
	if gpus := cmp.Or(wanted.GPUs, c.GPUs); gpus > 0 && !spec.Witness {
		limits[c.GPUResource] = gpus
	}
	return object{"limits": limits, "requests": requests}
}

func (c *cluster) nodes(platform string) object {
	selector := object{"kubernetes.io/os": "linux"}
	if parts := strings.Split(path.Clean(platform), "/"); len(parts) > 1 {
		selector["kubernetes.io/arch"] = parts[1]
	}
	for key, value := range c.NodeSelector {
		selector[key] = value
	}
	return selector
}

// overlay lays top over base, which it may change, and returns the result. That shares no map with top.
func overlay(base, top any) any {
	switch top := top.(type) {
	case object:
		merged, ok := base.(object)
		if !ok {
			merged = object{}
		}
		for key, value := range top {
			merged[key] = overlay(merged[key], value)
		}
		return merged
	case []any:
		merged, _ := base.([]any)
		for _, item := range top {
			if i := slices.IndexFunc(merged, func(old any) bool { return sameName(old, item) }); i >= 0 {
				merged[i] = overlay(merged[i], item)
			} else {
				merged = append(merged, overlay(nil, item))
			}
		}
		return merged
	}
	return top
}

func sameName(a, b any) bool {
	first, _ := a.(object)
	second, _ := b.(object)
	name, isNamed := first["name"].(string)
	return isNamed && name == second["name"]
}
