package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type createRequest struct {
	Image            imageSpec         `json:"image,omitzero"`
	SnapshotID       string            `json:"snapshotId,omitempty"`
	Platform         platformSpec      `json:"platform,omitzero"`
	Entrypoint       []string          `json:"entrypoint"`
	Timeout          int64             `json:"timeout"`
	ResourceLimits   map[string]string `json:"resourceLimits"`
	ResourceRequests map[string]string `json:"resourceRequests,omitempty"`
	Env              map[string]string `json:"env"`
	Metadata         map[string]string `json:"metadata"`
	NetworkPolicy    *policy           `json:"networkPolicy,omitempty"`
	SecureAccess     bool              `json:"secureAccess,omitempty"`
	Volumes          []volumeSpec      `json:"volumes,omitempty"`
}

type imageSpec struct {
	URI  string            `json:"uri"`
	Auth map[string]string `json:"auth,omitempty"`
}

type platformSpec struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

type volumeSpec struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	SubPath   string `json:"subPath,omitempty"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
	Host      struct {
		Path string `json:"path"`
	} `json:"host,omitzero"`
	PVC struct {
		ClaimName string `json:"claimName"`
		// Transient applies only to a claim that this create has to make.
		Transient bool `json:"deleteOnSandboxTermination,omitempty"`
	} `json:"pvc,omitzero"`
}

// minLifetime is the shortest timeout that the server takes, in seconds.
const minLifetime = 60

// graceVariable is how long execd keeps a response, and so one of the proxy's
// few connections, open after a command has ended. It would be a second.
const graceVariable = "EXECD_API_GRACE_SHUTDOWN"

// idleScript is the default entrypoint. The sandbox's first process is the server's
// own, which hands a TERM on to this one and ends when this one does.
const idleScript = `trap '' HUP INT QUIT ABRT USR1 USR2 PIPE ALRM TERM; while tail -f /dev/null; [ $? -gt 128 ]; ` +
	`do :; done; exit 1`

// isServerVariable reports whether a variable is read by what the server puts in a sandbox.
func isServerVariable(name string) bool {
	prefix, _, _ := strings.Cut(name, "_")
	return slices.Contains([]string{"EXECD", "OPENSANDBOX", "BOOTSTRAP", "OTEL"}, prefix)
}

func (s *server) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	req, err := s.describe(ctx, &spec)
	if err != nil {
		return abi.Sandbox{}, err
	}
	return s.create(ctx, &spec, req)
}

func (s *server) create(ctx context.Context, spec *abi.SandboxSpec, req *createRequest) (abi.Sandbox, error) {
	info, err := s.negotiate(ctx, req)
	if err != nil {
		return abi.Sandbox{}, s.explainCreate(err, spec, req)
	}
	created := info.sandbox()
	created.ImageDigest = pinnedDigest(req.Image.URI)
	if err = s.prepare(ctx, spec, req, &created); err != nil {
		cleanup := context.WithoutCancel(ctx)
		left := persist(cleanup, func() error { return s.Destroy(cleanup, abi.Handle{Handle: info.ID}) })
		return abi.Sandbox{}, marked(err, left != nil)
	}
	return created, nil
}

// describe turns a spec and the parameters into a request.
func (s *server) describe(ctx context.Context, spec *abi.SandboxSpec) (*createRequest, error) {
	req := &createRequest{
		Entrypoint: s.Entrypoint,
		// The whole of it: a server that restarts forgets renewals.
		Timeout:          max(s.LifecycleSeconds, minLifetime, (spec.MinLifetimeMS+999)/1000),
		ResourceLimits:   s.limits(spec.Resources),
		ResourceRequests: quantities(s.ResourceRequests),
		Env:              merge(map[string]string{graceVariable: "20ms"}, s.EnvVariables, spec.Env),
		Metadata:         merge(s.Metadata, spec.Labels),
		SecureAccess:     true,
	}
	if label := labelEncoding().EncodeToString([]byte(s.workspace(spec))); isLabel(label) {
		req.Metadata[workspaceLabel] = label
	}
	if len(req.Entrypoint) == 0 {
		req.Entrypoint = []string{"/bin/sh", "-c", idleScript}
		// The server stores these, and so would a snapshot. Commands get theirs another way.
		maps.DeleteFunc(req.Env, func(name, _ string) bool { return !isServerVariable(name) })
	}
	// Only a sandbox that starts with a policy gets the sidecar that can change it.
	if !spec.Network.IsPublic() || len(spec.LaterNetworks) > 0 {
		req.NetworkPolicy = policyOf(spec.Network, nil)
	}
	if system, rest, ok := strings.Cut(spec.Platform, "/"); ok {
		arch, _, _ := strings.Cut(rest, "/")
		req.Platform = platformSpec{system, arch}
	} else if spec.Platform != "" {
		req.Platform = platformSpec{"linux", spec.Platform}
	}
	mounts := slices.Clone(s.Volumes)
	for _, v := range spec.Volumes {
		mounts = append(mounts, mount{Path: v.Path, PVC: v.Name, ReadOnly: v.ReadOnly})
	}
	for i, m := range mounts {
		v := volumeSpec{Name: "volume-" + strconv.Itoa(i), MountPath: m.Path, SubPath: m.SubPath, ReadOnly: m.ReadOnly}
		v.Host.Path, v.PVC.ClaimName = m.HostPath, m.PVC
		req.Volumes = append(req.Volumes, v)
	}

	var err error
	if req.Env[tokenVariable], err = token(ctx, spec.Labels); err != nil {
		return nil, err
	}
	if spec.Snapshot != "" || spec.Image == "" {
		req.SnapshotID, req.Metadata = cmp.Or(spec.Snapshot, s.SnapshotID), vouch(req.Metadata)
		return req, nil
	}
	req.Image.URI = spec.Image
	if login, ok := s.RegistryAuth[registryOf(spec.Image)]; ok {
		password, err := guest.Reveal(ctx, login.Password)
		if err != nil {
			return nil, err
		}
		req.Image.Auth = map[string]string{"username": login.Username}
		req.Image.Auth["password"], err = guest.Read(ctx, password)
		return req, err
	}
	return req, nil
}

// workspace returns nothing if it is to be the image's own directory.
func (s *server) workspace(spec *abi.SandboxSpec) string {
	if spec.Workdir == "" && spec.ImageWorkdir {
		return ""
	}
	return path.Clean(cmp.Or(spec.Workdir, s.Workspace))
}

func merge(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// registryOf returns the host that an image is pulled from, by Docker's rule.
func registryOf(image string) string {
	first, _, nested := strings.Cut(image, "/")
	if nested && (strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first)) {
		return first
	}
	return "docker.io"
}

// prepare waits for a new sandbox, and sees that it is what was asked for.
func (s *server) prepare(ctx context.Context, spec *abi.SandboxSpec, req *createRequest, created *abi.Sandbox) error {
	secret, err := token(ctx, spec.Labels)
	if err != nil {
		return err
	}
	b, err := s.awaitReady(ctx, created.Handle, secret)
	if errors.Is(err, abi.Gone) {
		return abi.Errorf(abi.StartFailed,
			"%v; check that entrypoint keeps running and that the image has a shell", err)
	} else if err != nil {
		return err
	}
	if req.NetworkPolicy != nil {
		if err := b.checkEnforced(ctx, req.NetworkPolicy); err != nil {
			return err
		}
		// The create could not name the resolvers.
		if err := persist(ctx, func() error { return b.setNetwork(ctx, spec.Network) }); err != nil {
			return err
		}
	}
	if err := b.checkShared(ctx); err != nil {
		return err
	}
	created.State, created.Workspace = abi.StateRunning, s.workspace(spec)
	if created.Workspace == "" {
		// Execd runs where the image says.
		created.Workspace, err = b.ask(ctx, `printf 'paddock %s\n' "$PWD"`, nil)
		created.WorkspaceMade = true
	}
	return err
}
