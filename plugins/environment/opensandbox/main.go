// Opensandbox is the Environment of sandboxes on an OpenSandbox server.
//
// A handle is the server's id for a sandbox. The lifecycle service creates and
// destroys it; execd, which the server puts inside it, carries the line to the host's daemon.
package main

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/plugins/internal/container"
)

// server is the parameters, and what this instance has learnt of the server.
type server struct {
	APIKey           abi.Secret        `json:"api_key"`
	Domain           string            `json:"domain"`
	Protocol         string            `json:"protocol"`
	UseServerProxy   bool              `json:"use_server_proxy"`
	Image            string            `json:"image"`
	SnapshotID       string            `json:"snapshot"`
	Registry         string            `json:"registry"`
	Builder          container.Docker  `json:"builder"`
	RegistryAuth     map[string]login  `json:"registry_auth"`
	Entrypoint       []string          `json:"entrypoint"`
	Metadata         map[string]string `json:"metadata"`
	Workspace        string            `json:"default_workspace_root"`
	EnvVariables     map[string]string `json:"env_variables"`
	SharedStorage    []mapping         `json:"shared_storage"`
	Volumes          []mount           `json:"volumes"`
	Resources        map[string]string `json:"resources"`
	ResourceRequests map[string]string `json:"resource_requests"`
	LifecycleSeconds int64             `json:"lifecycle_seconds"`
	RequestTimeout   seconds           `json:"request_timeout_seconds"`
	CreateTimeout    seconds           `json:"create_timeout_seconds"`
	ReadyTimeout     seconds           `json:"ready_timeout_seconds"`

	mu      sync.Mutex // guards the rest, and what can change in a box
	boxes   map[string]*box
	streams int // execs that hold a connection through the proxy
	// declined holds the names of the options that the server has refused.
	declined map[string]bool
	// keyless says whether the proxy does without the API key, once that is known.
	keyless *bool
}

type login struct {
	Username string     `json:"username"`
	Password abi.Secret `json:"password"`
}

type mapping struct {
	HostPath string `json:"host_path"`
	EnvPath  string `json:"env_path"`
}

type mount struct {
	Path     string `json:"path"`
	HostPath string `json:"host_path"`
	PVC      string `json:"pvc"`
	SubPath  string `json:"sub_path"`
	ReadOnly bool   `json:"read_only"`
}

type seconds float64

func (s seconds) ms() int64 { return max(1, int64(s*1000)) }
func (s seconds) deadline() time.Time {
	return time.Now().Add(time.Duration(s.ms()) * time.Millisecond)
}

func init() {
	guest.RegisterEnvironment(&server{boxes: map[string]*box{}, declined: map[string]bool{}})
}
func main() {}

func (s *server) Build(ctx context.Context, b abi.Build) (abi.Image, error) {
	return s.Builder.Publish(ctx, s.Registry, b)
}
