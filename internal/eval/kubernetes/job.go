// Package kubernetes describes a sharded launch as an Indexed Job. It schedules
// nothing and talks to no cluster.
package kubernetes

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
)

// Volume is where the pods mount the shared volume.
const Volume = "/data"

const (
	// MaxName leaves room for a pod's index in its host name.
	MaxName   = 52
	maxShards = 10_000
	// maxLaunch keeps the ConfigMap within what "kubectl apply" can store of it.
	maxLaunch = 128 << 10

	launchDir, launchFile = "/etc/paddock", "launch.json"
	// user is the Dockerfile's.
	user = 65532
	// index is replaced by the kubelet.
	index = "$(JOB_COMPLETION_INDEX)"
)

// Job is a launch in shards.
type Job struct {
	Name, Image string
	Shards      int
	// Claim names a PersistentVolumeClaim that every pod can write.
	Claim string
	// Secret holds the pods' variables, and must have Keys among them. It may be empty.
	Secret string
	Keys   []string
	// Launch is the launch file, in JSON, and Flags go after it.
	Launch []byte
	Flags  []string
	// Out is the directory on the volume that holds a directory for each shard.
	Out string
	// Namespace is the Job's, if it is not left to kubectl.
	Namespace string
	// Sandboxes are the namespaces in which its pods make pods. The empty one is their own.
	Sandboxes []string
}

// Check refuses what a cluster would.
func (j *Job) Check() error {
	var errs []error
	refuse := func(applies bool, format string, args ...any) {
		if applies {
			errs = append(errs, abi.Errorf(abi.BadSettings, format, args...))
		}
	}
	isName := func(name string, length int) bool {
		return len(name) <= length && !slices.ContainsFunc(strings.Split(name, "."), func(label string) bool {
			return label == "" || strings.Trim(label, "-") != label ||
				strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != ""
		})
	}
	refuse(j.Name == "" || j.Name != text.Hyphenate(j.Name, "", MaxName),
		"--name %q: expected up to %d lower-case letters, digits and single hyphens", j.Name, MaxName)
	refuse(j.Shards < 1 || j.Shards > maxShards, "--shards must be from 1 to %d", maxShards)
	refuse(j.Image == "" || strings.ContainsAny(j.Image, " \t\r\n"), "--image %q is not the name of an image", j.Image)
	refuse(!isName(j.Claim, 253), "--claim %q is not a name that Kubernetes allows", j.Claim)
	refuse(j.Secret != "" && !isName(j.Secret, 253), "--secret %q is not a name that Kubernetes allows", j.Secret)
	refuse(j.Secret == "" && len(j.Keys) > 0, "the settings refer to %s, so --secret cannot be empty",
		strings.Join(j.Keys, ", "))
	refuse(j.Namespace != "" && !isName(j.Namespace, 63), "--namespace %q is not a name that Kubernetes allows",
		j.Namespace)
	refuse(j.Namespace == "" && slices.ContainsFunc(j.Sandboxes, func(name string) bool { return name != "" }),
		"the sandboxes have a namespace of their own, so name the Job's with --namespace")
	refuse(!strings.HasPrefix(j.Out, Volume+"/"), "--out %q must be on the shared volume, under %s", j.Out, Volume)
	refuse(len(j.Launch) > maxLaunch,
		"the launch is %d KiB with its settings written out, and a Job can carry %d; split it",
		len(j.Launch)>>10, maxLaunch>>10)
	return errors.Join(errs...)
}

type object = map[string]any

// Objects returns any rights that the Job needs, a ConfigMap and the Job.
func (j *Job) Objects() []any {
	// A Job's pods cannot be changed, so neither can what they run.
	sum := sha256.Sum256(j.Launch)
	configMap := j.Name + "-" + hex.EncodeToString(sum[:4])
	// The rights come first, since a pod that started without them would fail its shard.
	return append(j.rights(),
		object{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": j.metadata(configMap, j.Namespace),
			"immutable": true, "data": object{launchFile: string(j.Launch) + "\n"},
		},
		object{
			"apiVersion": "batch/v1", "kind": "Job", "metadata": j.metadata(j.Name, j.Namespace),
			"spec": object{
				"completionMode": "Indexed", "completions": j.Shards, "parallelism": j.Shards,
				"backoffLimitPerIndex": 3,
				// An eviction is not the shard's fault, and no retry mends bad settings.
				"podFailurePolicy": object{"rules": []object{
					{"action": "Ignore", "onPodConditions": []object{{"type": "DisruptionTarget", "status": "True"}}},
					{"action": "FailIndex", "onExitCodes": object{"operator": "In", "values": []int{2}}},
				}},
				"template": object{"metadata": object{"labels": j.labels()}, "spec": j.pod(configMap)},
			},
		},
	)
}

func (j *Job) labels() object {
	return object{"app.kubernetes.io/name": "paddock", "app.kubernetes.io/instance": j.Name}
}

func (j *Job) metadata(name, namespace string) object {
	metadata := object{"name": name, "labels": j.labels()}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	return metadata
}

func (j *Job) pod(configMap string) object {
	volumes := []object{
		{"name": "launch", "configMap": object{"name": configMap}},
		{"name": "data", "persistentVolumeClaim": object{"claimName": j.Claim}},
		{"name": "tmp", "emptyDir": object{}},
	}
	pod := object{
		"restartPolicy": "Never",
		// Time to destroy the sandboxes of the trials under way.
		"terminationGracePeriodSeconds": 120,
		"automountServiceAccountToken":  j.Sandboxes != nil,
		// A Service's variables could be taken for settings.
		"enableServiceLinks": false,
		"securityContext": object{
			"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "fsGroup": user,
			"fsGroupChangePolicy": "OnRootMismatch",
			"seccompProfile":      object{"type": "RuntimeDefault"},
		},
		"containers": []object{j.container()},
	}
	if j.Sandboxes != nil {
		pod["serviceAccountName"] = j.Name
	}
	if j.Secret != "" {
		volumes = append(volumes, object{"name": "secret", "secret": object{"secretName": j.Secret, "optional": true}})
		pod["initContainers"] = []object{j.secretCheck()}
	}
	pod["volumes"] = volumes
	return pod
}

// checkSecret takes a Secret's name and the keys that it must have.
const checkSecret = `secret=$1; shift; cd /secret
[ -n "$(ls)" ] || { echo "the Secret $secret is missing or empty" >&2; exit 2; }
for key; do [ -e "$key" ] || { echo "the Secret $secret lacks the key $key" >&2; exit 2; }; done`

// secretCheck fails the Job for a Secret that is not whole. The kubelet would wait for it without end.
func (j *Job) secretCheck() object {
	script := strings.ReplaceAll(checkSecret, "$(", "$$(")
	c := j.confined("check-secret", append([]string{"/bin/sh", "-c", script, "sh", j.Secret}, j.Keys...))
	c["volumeMounts"] = []object{{"name": "secret", "mountPath": "/secret", "readOnly": true}}
	return c
}

// confined returns a container that meets the restricted Pod Security level.
func (j *Job) confined(name string, command []string) object {
	return object{
		"name": name, "image": j.Image, "command": command, "terminationMessagePolicy": "FallbackToLogsOnError",
		"resources": object{"requests": object{"cpu": "500m", "memory": "512Mi"}},
		"securityContext": object{
			"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
			"capabilities": object{"drop": []string{"ALL"}},
		},
	}
}

func (j *Job) container() object {
	out := strings.ReplaceAll(j.Out, "$", "$$")
	env := []object{
		// Kubernetes adds this itself, but after the variables that refer to it.
		{
			"name": "JOB_COMPLETION_INDEX", "valueFrom": object{
				"fieldRef": object{"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"},
			},
		},
		// A shard's next pod finds there the sandboxes that its last one left.
		{"name": "XDG_STATE_HOME", "value": path.Join(out, "state", index)},
		{"name": "XDG_CONFIG_HOME", "value": Volume + "/config"},
		{"name": "XDG_CACHE_HOME", "value": "/tmp/cache"},
	}
	for _, key := range j.Keys {
		env = append(env,
			object{"name": key, "valueFrom": object{"secretKeyRef": object{"name": j.Secret, "key": key}}})
	}
	c := j.confined("paddock", []string{"paddock"})
	c["workingDir"], c["env"] = "/tmp", env
	c["args"] = append([]string{
		"launch", path.Join(launchDir, launchFile), "--shard", index + "/" + strconv.Itoa(j.Shards), "--out",
		path.Join(out, "shard-"+index),
	}, j.Flags...)
	c["volumeMounts"] = []object{
		{"name": "launch", "mountPath": launchDir, "readOnly": true}, {"name": "data", "mountPath": Volume},
		{"name": "tmp", "mountPath": "/tmp"},
	}
	if j.Secret != "" {
		c["envFrom"] = []object{{"secretRef": object{"name": j.Secret}}}
	}
	return c
}

// WriteYAML writes the objects as documents.
func (j *Job) WriteYAML(w io.Writer) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	for _, o := range j.Objects() {
		if err := encoder.Encode(o); err != nil {
			return err
		}
	}
	return encoder.Close()
}
