// Kubernetes is the Environment of pods.
//
// It drives kubectl rather than the API, so that contexts and credential helpers work as the user set them up.
// A handle is NAMESPACE/POD@CONTEXT, so a change of the current context loses no sandbox.
package main

import (
	"context"
	"sync"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

// object is a part of one of the cluster's.
type object = map[string]any

type cluster struct {
	Context         string            `json:"context"`
	Namespace       string            `json:"namespace"`
	Program         string            `json:"program"`
	KeepEntrypoint  bool              `json:"keep_entrypoint"`
	UID             *int64            `json:"uid"`
	CPUs            float64           `json:"cpus"`
	MemoryMB        int64             `json:"memory_mb"`
	RequestCPUs     float64           `json:"request_cpus"`
	RequestMemoryMB int64             `json:"request_memory_mb"`
	GPUs            int               `json:"gpus"`
	GPUResource     string            `json:"gpu_resource"`
	NodeSelector    map[string]string `json:"node_selector"`
	Tolerations     []any             `json:"tolerations"`
	RuntimeClass    string            `json:"runtime_class"`
	PullSecrets     []string          `json:"pull_secrets"`
	PodTemplate     object            `json:"pod_template"`
	EnvVariables    map[string]string `json:"env_variables"`
	Lifetime        int64             `json:"lifetime_seconds"`
	StartTimeout    float64           `json:"start_timeout_seconds"`
	StorageClass    *string           `json:"storage_class"`
	ClaimMB         int64             `json:"claim_mb"`
	Registry        string            `json:"registry"`
	Builder         container.Docker  `json:"builder"`

	mu   sync.Mutex // guards the next two
	home *place
	// hasPolicies says that the namespace's NetworkPolicies are in order.
	hasPolicies bool
	surveys     sync.Map // of survey, by image and directories
	told        sync.Map // the causes of waits that the user knows of
}

func init() { guest.RegisterEnvironment(&cluster{}) }
func main() {}

func (c *cluster) Probe(ctx context.Context) (abi.Probe, error) {
	at, err := c.place(ctx)
	if err != nil {
		return abi.Probe{}, err
	}
	var version struct{ ServerVersion struct{ GitVersion string } }
	if err := at.read(ctx, &version, "version"); err != nil {
		return abi.Probe{}, err
	}
	for _, right := range [][]string{{"create", "pods"}, {"delete", "pods"}, {"create", "pods", "--subresource=exec"}} {
		if _, err := at.do(ctx, append([]string{"auth", "can-i", "--quiet"}, right...)...); err != nil {
			return abi.Probe{}, abi.Errorf(abi.Unauthorized, "you may not %v in the namespace %q", right, at.namespace)
		}
	}
	detail := "Kubernetes " + version.ServerVersion.GitVersion
	if at.context != "" {
		detail += ", context " + at.context + ", namespace " + at.namespace
	}
	return abi.Probe{Detail: detail}, nil
}

func (c *cluster) Build(ctx context.Context, b abi.Build) (abi.Image, error) {
	return c.Builder.Publish(ctx, c.Registry, b)
}

// tell says once why pods wait.
func (c *cluster) tell(ctx context.Context, cause, detail string) {
	if _, known := c.told.LoadOrStore(cause, true); !known {
		guest.Warnf(ctx, "waiting for %s: %s", cause, detail)
	}
}
