// E2b is the Environment of E2B's virtual machines.
//
// A handle is a sandbox's id. The API creates and destroys it; envd, which runs inside it, carries the line to
// the host's daemon.
package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"sync"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

type object = map[string]any

type service struct {
	APIKey        abi.Secret        `json:"api_key"`
	Domain        string            `json:"domain"`
	APIURL        string            `json:"api_url"`
	SandboxURL    string            `json:"sandbox_url"`
	CPUs          int               `json:"cpus"`
	MemoryMB      int64             `json:"memory_mb"`
	Metadata      map[string]string `json:"metadata"`
	EnvVariables  map[string]string `json:"env_variables"`
	PublicPorts   bool              `json:"public_ports"`
	Timeout       int64             `json:"timeout_seconds"`
	CreateTimeout float64           `json:"create_timeout_seconds"`

	warned sync.Once
}

func init() { guest.RegisterEnvironment(&service{}) }
func main() {}

// sandbox is what the API says of one.
type sandbox struct {
	ID        string            `json:"sandboxID"`
	State     string            `json:"state"`
	Domain    string            `json:"domain"`
	Token     string            `json:"envdAccessToken"`
	StartedAt string            `json:"startedAt"`
	EndAt     string            `json:"endAt"`
	Metadata  map[string]string `json:"metadata"`
}

func (s *service) Probe(ctx context.Context) (abi.Probe, error) {
	_, err := s.call(ctx, "GET", "/v2/sandboxes?limit=1", nil, nil)
	return abi.Probe{Detail: s.api()}, err
}

func (s *service) Create(ctx context.Context, spec abi.SandboxSpec) (abi.Sandbox, error) {
	metadata := map[string]string{}
	maps.Copy(metadata, s.Metadata)
	maps.Copy(metadata, spec.Labels)
	body := object{
		"templateID": spec.Image, "metadata": metadata, "timeout": s.Timeout,
		"allow_internet_access": spec.Network.IsPublic(), "network": object{"allowPublicTraffic": s.PublicPorts},
	}
	for name, size := range map[string]int64{"cpuCount": int64(s.CPUs), "memoryMB": s.MemoryMB} {
		if size > 0 {
			body[name] = size
		}
	}
	var made sandbox
	switch _, err := s.call(ctx, "POST", "/v2/sandboxes", body, &made); {
	case errors.Is(err, abi.Gone), errors.Is(err, abi.Invalid):
		return abi.Sandbox{}, abi.Errorf(abi.StartFailed,
			"start the template %q: %v. On E2B an image is a template; image_template gives each task its own",
			spec.Image, err)
	case err != nil:
		return abi.Sandbox{}, err
	}
	return abi.Sandbox{
		Handle: made.ID, Workspace: cmp.Or(spec.Workdir, "/workspace"),
		ExpiresMS: time.Now().UnixMilli() + 1000*s.Timeout,
	}, nil
}

func (s *service) Destroy(ctx context.Context, h abi.Handle) error {
	_, err := s.call(ctx, "DELETE", "/sandboxes/"+url.QueryEscape(h.Handle), nil, nil)
	if errors.Is(err, abi.Gone) {
		return nil
	}
	return err
}

func (s *service) List(ctx context.Context, selector abi.Selector) (found abi.Sandboxes, err error) {
	filter := url.Values{} // a query within the query
	for key, value := range selector.Labels {
		filter.Set(key, value)
	}
	first := "/v2/sandboxes?state=running,paused&limit=100&metadata=" + url.QueryEscape(filter.Encode())
	for path := first; ; {
		var page []sandbox
		res, err := s.call(ctx, "GET", path, nil, &page)
		for _, b := range page {
			found.Sandboxes = append(found.Sandboxes, abi.Sandbox{
				Handle: b.ID, State: b.State, Labels: b.Metadata,
				CreatedMS: millis(b.StartedAt), ExpiresMS: millis(b.EndAt),
			})
		}
		next := res.Header("X-Next-Token")
		if err != nil || next == "" {
			return found, err
		}
		path = first + "&nextToken=" + url.QueryEscape(next)
	}
}

func millis(text string) int64 {
	at, _ := time.Parse(time.RFC3339, text) // what cannot be read is unknown
	return max(at.UnixMilli(), 0)
}

func (s *service) Renew(ctx context.Context, r abi.Renew) error {
	body := object{"timeout": (r.TTLMS + 999) / 1000}
	_, err := s.call(ctx, "POST", "/sandboxes/"+url.QueryEscape(r.Handle)+"/timeout", body, nil)
	return err
}

func (s *service) Pause(ctx context.Context, h abi.Handle) error {
	res, err := s.call(ctx, "POST", "/sandboxes/"+url.QueryEscape(h.Handle)+"/pause", nil, nil)
	if res.Status == 409 { // it is paused already
		return nil
	}
	return err
}

func (s *service) Resume(ctx context.Context, h abi.Handle) error {
	body := object{"timeout": s.Timeout}
	_, err := s.call(ctx, "POST", "/v2/sandboxes/"+url.QueryEscape(h.Handle)+"/connect", body, nil)
	return err
}
