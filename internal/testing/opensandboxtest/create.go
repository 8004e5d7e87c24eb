package opensandboxtest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/testing/opensandboxtest/execd"
)

// Limits of the imaginary machine.
const (
	maxTimeoutSeconds = 86400
	maxCPUs           = 64
)

var (
	labelValue    = regexp.MustCompile(`^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$`)
	labelKey      = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)
	volumeName    = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	parsableLimit = map[string]*regexp.Regexp{
		"memory": regexp.MustCompile(`(?i)^\d+([kmgt]i?|[kmgt]?b)?$`),
		"cpu":    regexp.MustCompile(`^[\d.]+m?$`),
		"gpu":    regexp.MustCompile(`^(\d+|all)$`),
	}
)

type createRequest struct {
	Image *struct {
		URI  string
		Auth struct{ Username, Password string }
	}
	SnapshotID       string
	Platform         *struct{ OS, Arch string }
	Entrypoint       []string
	Timeout          *int
	ResourceLimits   map[string]string
	ResourceRequests map[string]string
	Env, Metadata    map[string]string
	NetworkPolicy    *Policy
	Volumes          []volume
}

type volume struct {
	Name, MountPath, SubPath string
	ReadOnly                 bool
	Host                     *struct{ Path string }
	PVC                      *struct {
		ClaimName                  string
		DeleteOnSandboxTermination bool
	}
}

// refusal is a reply that ends a create.
type refusal struct {
	status int
	body   object
}

func refused(status int, code, format string, args ...any) *refusal {
	return &refusal{status, object{"code": code, "message": fmt.Sprintf(format, args...)}}
}

func startFailed(cause any) *refusal {
	return refused(http.StatusInternalServerError, "DOCKER::SANDBOX_START_FAILED",
		"Failed to create or start container: %v", cause)
}

// invalid is a schema violation, which has an envelope of its own and echoes its input.
func invalid(detail object) *refusal {
	return &refusal{http.StatusUnprocessableEntity, object{"detail": []object{detail}}}
}

// create completes even if the caller hangs up.
func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short body fails to parse
	s.mu.Lock()
	s.creating++
	s.peakCreates = max(s.peakCreates, s.creating)
	s.mu.Unlock()
	time.Sleep(s.opts.CreateDelay)
	b, no := s.launch(body)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.creating--
	if no != nil {
		reply(w, no.status, no.body)
		return
	}
	s.sandboxes[b.ID] = b
	b.expiry = time.AfterFunc(time.Until(b.ExpiresAt), func() { s.Kill(b.ID) })
	if b.ExpiresAt.IsZero() {
		b.expiry.Stop()
	}
	view := b.view()
	delete(view, "image")
	view["status"] = status("Running", "CONTAINER_RUNNING", "Sandbox container started successfully.")
	if s.opts.Newer {
		view["status"] = status("Pending", "SCHEDULED", "Sandbox is starting.")
	}
	reply(w, http.StatusAccepted, view)
}

func (s *Server) launch(body []byte) (*sandbox, *refusal) {
	var req createRequest
	err := json.Unmarshal(body, &req)
	if err != nil || req.ResourceLimits == nil || (req.Image == nil) == (req.SnapshotID == "") ||
		req.Image != nil && len(req.Entrypoint) == 0 {
		return nil, invalid(object{
			"type": "value_error", "loc": []string{"body"}, "msg": "Value error, invalid request",
			"input": string(body),
		})
	}
	if no := s.check(&req); no != nil {
		return nil, no
	}
	b := &sandbox{created: time.Now(), booting: true, egressToken: rand.Text(), Sandbox: Sandbox{
		ID: strings.ToLower(rand.Text()), Entrypoint: req.Entrypoint, Metadata: req.Metadata,
		Env: map[string]string{}, Limits: req.ResourceLimits,
	}}
	if req.Image != nil {
		b.Image = req.Image.URI
	}
	if req.Platform != nil {
		b.Platform = req.Platform.OS + "/" + req.Platform.Arch
	}
	if req.Timeout != nil {
		b.ExpiresAt = b.created.Add(time.Duration(*req.Timeout) * time.Second)
	}
	if s.opts.Newer {
		b.Requests = req.ResourceRequests
	}
	if s.opts.Egress != EgressIgnored {
		b.Policy = req.NetworkPolicy
	}
	if b.Root, err = s.newDir(); err != nil {
		return nil, startFailed(err)
	}
	if no := s.restore(req.SnapshotID, b); no != nil {
		return nil, no
	}
	maps.Copy(b.Env, req.Env)

	config := execd.Config{Root: b.Root, Newer: s.opts.Newer, NoBash: s.opts.NoBash}
	for name, value := range b.Env {
		config.Env = append(config.Env, name+"="+value)
	}
	if !slices.Equal(req.Entrypoint, []string{"tail", "-f", "/dev/null"}) {
		config.Entrypoint = req.Entrypoint // the usual one would only cost a process
	}
	for _, v := range req.Volumes {
		source, no := s.source(v)
		if no != nil {
			return nil, no
		}
		if v.PVC != nil && v.PVC.DeleteOnSandboxTermination {
			b.scratch = append(b.scratch, source)
		}
		config.Mounts = append(config.Mounts, execd.Mount{Source: source, Target: v.MountPath, ReadOnly: v.ReadOnly})
	}
	if b.process, err = execd.Start(config); err != nil {
		return nil, startFailed(err)
	}
	return b, nil
}

// check refuses what the recorded server refuses, and drops the limits that it ignores.
func (s *Server) check(req *createRequest) *refusal {
	switch {
	case req.Timeout != nil && *req.Timeout < 60:
		return invalid(object{
			"type": "greater_than_equal", "loc": []string{"body", "timeout"}, "input": *req.Timeout,
			"msg": "Input should be greater than or equal to 60", "ctx": object{"ge": 60},
		})
	case req.Timeout != nil && *req.Timeout > maxTimeoutSeconds:
		return refused(http.StatusBadRequest, "SANDBOX::INVALID_PARAMETER",
			"Sandbox timeout %ds exceeds configured maximum of %ds.", *req.Timeout, maxTimeoutSeconds)
	case req.NetworkPolicy != nil && s.opts.Egress == EgressRefused:
		return refused(http.StatusBadRequest, "SANDBOX::INVALID_PARAMETER",
			"egress.image must be configured when networkPolicy is provided.")
	}
	for key, value := range req.Metadata {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) || strings.HasPrefix(key, "opensandbox.io/") {
			return refused(http.StatusBadRequest, "SANDBOX::INVALID_METADATA_LABEL",
				"Metadata %q=%q is invalid.", key, value)
		}
	}
	if image := req.Image; image != nil {
		const pullFailed = "DOCKER::SANDBOX_IMAGE_PULL_FAILED"
		if image.URI == MissingImage {
			return refused(http.StatusInternalServerError, pullFailed,
				"Failed to pull image %s: manifest unknown", image.URI)
		}
		if strings.Contains(image.URI, " ") {
			return refused(http.StatusInternalServerError, pullFailed,
				"Failed to inspect image %s: invalid reference format", image.URI)
		}
		if image.URI == PrivateImage &&
			(image.Auth.Username != RegistryUser || image.Auth.Password != RegistryPassword) {
			return refused(http.StatusInternalServerError, pullFailed,
				"Failed to pull image %s: pull access denied", image.URI)
		}
	}
	maps.DeleteFunc(req.ResourceLimits, func(name, value string) bool {
		return parsableLimit[name] == nil || !parsableLimit[name].MatchString(value)
	})
	cpu, milli := strings.CutSuffix(req.ResourceLimits["cpu"], "m")
	cpus, _ := strconv.ParseFloat(cpu, 64)
	if milli {
		cpus /= 1000
	}
	switch {
	case cpus > maxCPUs:
		return startFailed(fmt.Sprintf("Range of CPUs is from 0.01 to %d.00", maxCPUs))
	case req.ResourceLimits["gpu"] != "":
		return startFailed(`could not select device driver "" with capabilities: [[gpu]]`)
	}
	return nil
}

// source returns the directory behind a volume, making it if need be.
func (s *Server) source(v volume) (string, *refusal) {
	var dir string
	switch {
	case !volumeName.MatchString(v.Name) || (v.Host == nil) == (v.PVC == nil) || !filepath.IsLocal("./"+v.SubPath),
		v.PVC != nil && !volumeName.MatchString(v.PVC.ClaimName):
		return "", invalid(object{
			"type": "value_error", "loc": []string{"body", "volumes"}, "msg": "Value error, invalid volume",
		})
	case v.PVC != nil:
		dir = filepath.Join(s.dir, "pvc-"+v.PVC.ClaimName)
	default:
		dir = filepath.Clean(v.Host.Path)
		if !slices.ContainsFunc(s.opts.HostPaths, func(p string) bool { return strings.HasPrefix(dir+"/", p+"/") }) {
			return "", refused(http.StatusBadRequest, "VOLUME::HOST_PATH_NOT_ALLOWED",
				"Host path '%s' is not under any allowed prefix.", dir)
		}
	}
	dir = filepath.Join(dir, v.SubPath)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", startFailed(err)
	}
	return dir, nil
}
