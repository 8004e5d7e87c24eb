// Package model holds conversations with models, over OpenAI's chat completions
// and Responses API, and Anthropic's messages. It knows nothing of trials or sandboxes.
// Of the other layers, it may import plugin and those below.
package model

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/sync/semaphore"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
)

// Settings are those of schemas/model.schema.json.
type Settings struct {
	Model              string                     `json:"model"`
	Revision           string                     `json:"revision"`
	Params             map[string]json.RawMessage `json:"params"`
	BaseURL            string                     `json:"base_url"`
	Protocol           string                     `json:"api_protocol"`
	APIKey             string                     `json:"api_key"`
	Headers            map[string]string          `json:"headers"`
	Prices             *Prices                    `json:"prices"`
	Concurrency        int                        `json:"concurrency"`
	MaxRetries         int                        `json:"max_retries"`
	IdleTimeoutSeconds float64                    `json:"idle_timeout_seconds"`
	PromptCaching      bool                       `json:"prompt_caching"`
}

// Prices are US dollars for a million tokens.
type Prices struct {
	Input       float64  `json:"input"`
	Output      float64  `json:"output"`
	CachedInput *float64 `json:"cached_input"`
	CacheWrite  *float64 `json:"cache_write"`
}

// Cost returns the dollars that u comes to, or nil if p is nil.
func (p *Prices) Cost(u abi.Usage) *float64 {
	if p == nil {
		return nil
	}
	fresh := max(0, u.InputTokens-u.CachedTokens-u.CacheWriteTokens)
	return new((float64(fresh)*p.Input + float64(u.OutputTokens)*p.Output +
		float64(u.CachedTokens)**cmp.Or(p.CachedInput, &p.Input) +
		float64(u.CacheWriteTokens)**cmp.Or(p.CacheWrite, &p.Input)) / 1e6)
}

// Add returns the sum of two usages.
func Add(a, b abi.Usage) abi.Usage {
	return abi.Usage{
		InputTokens: a.InputTokens + b.InputTokens, CachedTokens: a.CachedTokens + b.CachedTokens,
		CacheWriteTokens: a.CacheWriteTokens + b.CacheWriteTokens, OutputTokens: a.OutputTokens + b.OutputTokens,
	}
}

// Sane returns u with no count that is negative, or large enough to overflow a sum.
func Sane(u abi.Usage) abi.Usage {
	for _, count := range []*int64{&u.InputTokens, &u.CachedTokens, &u.CacheWriteTokens, &u.OutputTokens} {
		*count = min(max(*count, 0), 1<<36)
	}
	return u
}

// Service is what all of a process's clients share. The zero Service is ready to use.
type Service struct {
	mu    sync.Mutex
	gates map[[3]string]*gate
}

// Options are what a Client needs of its process.
type Options struct {
	Transport http.RoundTripper
	Getenv    func(string) string
	Log       zerolog.Logger
}

// Client is one run's way to one model. It is safe for concurrent use.
type Client struct {
	// Settings have the protocol, the address and the key filled in, and extra_body unfolded.
	Settings
	// Withheld names a vendor's key variable that is set, and is not sent to this address.
	Withheld string
	// ProgramProtocol is the protocol that an agent program is told to speak, if it can.
	ProgramProtocol string

	options  Options
	protocol protocol
	url      *url.URL
	header   http.Header
	// opening is every request's body, up to the first field that a conversation adds.
	opening string
	gate    *gate
	// maxPieces, unless it is zero, is how many pieces of a reply are waited for.
	maxPieces int
	// outlet is set in the copy that passes one request of a program's on.
	outlet *outlet
	*memory
}

// memory is what a client's copies share.
type memory struct {
	// proven is set once the server has accepted a request. Until then, a refusal
	// is taken to be about the settings.
	proven atomic.Bool
	warned atomic.Int64 // when a retry was last logged, in Unix seconds
	seen   history
}

// vendor holds the conventions of a protocol's maker.
type vendor struct {
	baseURL, urlVariable string
	keyVariables         []string
	path                 string
	// surplus is what people add to the address, though the vendor's clients do not expect it.
	surplus []string
}

func vendorOf(protocol string) vendor {
	if protocol == abi.ProtocolAnthropic {
		return vendor{
			baseURL: "https://api.anthropic.com", urlVariable: "ANTHROPIC_BASE_URL",
			keyVariables: []string{"ANTHROPIC_API_KEY", anthropicToken},
			path:         "/v1/messages", surplus: []string{"/messages", "/v1"},
		}
	}
	v := vendor{
		baseURL: "https://api.openai.com/v1", urlVariable: "OPENAI_BASE_URL",
		keyVariables: []string{"OPENAI_API_KEY"},
		path:         chatPath, surplus: []string{chatPath, responsesPath},
	}
	if protocol == abi.ProtocolResponses {
		v.path = responsesPath
	}
	return v
}

const (
	anthropicToken = "ANTHROPIC_AUTH_TOKEN"
	chatPath       = "/chat/completions"
	responsesPath  = "/responses"
)

// Client checks settings and returns a client, or what is wrong with them. It
// contacts nothing. Clients of the same model, address and key share one limit
// on their requests at once.
func (s *Service) Client(settings Settings, o Options) (*Client, []abi.Problem) {
	c := &Client{Settings: settings, options: o, memory: &memory{seen: history{checking: semaphore.NewWeighted(1)}}}
	var problems []abi.Problem
	c.Params, problems = unfold(c.Params)
	if c.Protocol == "" {
		c.Protocol, c.ProgramProtocol = c.defaultProtocols()
	} else {
		c.ProgramProtocol = c.Protocol
	}
	v := vendorOf(c.Protocol)
	if problem := c.locate(v); problem != "" {
		return nil, []abi.Problem{{Field: "base_url", Message: problem}}
	}
	if problems = slices.Concat(problems, c.authorize(v), c.open()); problems != nil {
		return nil, problems
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	key := [...]string{c.url.String(), c.APIKey, c.Model}
	if s.gates == nil {
		s.gates = map[[3]string]*gate{}
	}
	if s.gates[key] == nil {
		s.gates[key] = newGate()
	}
	c.gate = s.gates[key]
	c.gate.restrict(c.Concurrency)
	return c, nil
}

// defaultProtocols returns the protocol for settings that name none, and the one for an agent program.
func (c *Client) defaultProtocols() (own, program string) {
	isClaude := c.BaseURL == "" && strings.HasPrefix(c.Model, "claude")
	if isClaude || sameOrigin(c.BaseURL, vendorOf(abi.ProtocolAnthropic).baseURL) {
		return abi.ProtocolAnthropic, abi.ProtocolAnthropic
	}
	v := vendorOf(abi.ProtocolOpenAI)
	address := cmp.Or(c.BaseURL, c.options.Getenv(v.urlVariable), v.baseURL)
	path, _, _ := strings.Cut(address, "?")
	path = strings.TrimRight(strings.TrimSpace(path), "/")
	switch {
	case strings.HasSuffix(path, responsesPath):
		return abi.ProtocolResponses, abi.ProtocolResponses
	case strings.HasSuffix(path, chatPath), !sameOrigin(address, v.baseURL), needsChat(c.Model, c.Params):
		return abi.ProtocolOpenAI, abi.ProtocolOpenAI
	}
	// OpenAI serves both, and more programs speak the older.
	return abi.ProtocolResponses, abi.ProtocolOpenAI
}

// Host returns the server's name or address, without a port.
func (c *Client) Host() string { return c.url.Hostname() }

func (c *Client) locate(v vendor) (problem string) {
	subject := "it"
	if c.BaseURL == "" {
		c.BaseURL, subject = cmp.Or(c.options.Getenv(v.urlVariable), v.baseURL), "$"+v.urlVariable
	}
	// The address is never quoted, for it may hold a password.
	u, err := url.Parse(strings.TrimSpace(c.BaseURL))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return subject + " must be a URL such as http://localhost:8000/v1"
	case u.User != nil:
		return subject + " must not hold a user or a password; use api_key or headers"
	}
	u.Path, u.Fragment = strings.TrimRight(u.Path, "/"), ""
	for _, suffix := range v.surplus {
		u.Path = strings.TrimSuffix(u.Path, suffix)
	}
	c.BaseURL = u.String()
	u.Path += v.path
	c.url = u
	return ""
}

// authorize chooses the key, and sets the headers.
func (c *Client) authorize(v vendor) (problems []abi.Problem) {
	// A key for the vendor is not for whoever else speaks its protocol.
	atVendor := sameOrigin(c.BaseURL, v.baseURL)
	expected := atVendor || sameOrigin(c.BaseURL, c.options.Getenv(v.urlVariable)) || isLoopback(c.Host())
	source := ""
	for _, variable := range v.keyVariables {
		value := strings.TrimSpace(c.options.Getenv(variable))
		secret.Register(value)
		switch {
		case value == "" || c.APIKey != "":
		case expected:
			c.APIKey, source = value, variable
		default:
			c.Withheld = cmp.Or(c.Withheld, variable)
		}
	}
	switch {
	case c.APIKey == "" && atVendor && len(c.Headers) == 0:
		problems = append(problems, abi.Problem{
			Field: "api_key", Message: "none is set for " + c.Host() + "; set " + v.keyVariables[0] +
				", or name another server with --model-base-url or base_url",
		})
	case !httpguts.ValidHeaderFieldValue(c.APIKey):
		problems = append(problems, abi.Problem{Field: "api_key", Message: "has a character that a header cannot hold"})
	}

	c.setHeaders(c.Protocol == abi.ProtocolAnthropic && source != anthropicToken)
	for name, value := range c.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			problems = append(problems, abi.Problem{Field: "headers/" + name, Message: "is not a valid header"})
		}
	}
	return problems
}

// setHeaders sends the key as a bearer's token, and with ownHeader as Anthropic takes it.
func (c *Client) setHeaders(ownHeader bool) {
	c.header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"paddock"}}
	if c.Protocol == abi.ProtocolAnthropic {
		c.header.Set("Anthropic-Version", "2023-06-01")
	}
	if c.APIKey != "" && ownHeader {
		c.header.Set("X-Api-Key", c.APIKey)
	}
	// Anthropic wants a key in its own header alone. Other servers read one or the other.
	if c.APIKey != "" && (!ownHeader || !sameOrigin(c.BaseURL, vendorOf(abi.ProtocolAnthropic).baseURL)) {
		c.header.Set("Authorization", "Bearer "+c.APIKey)
	}
	for name, value := range c.Headers {
		c.header.Set(name, value)
	}
}

func sameOrigin(a, b string) bool {
	origin := func(address string) string {
		u, err := url.Parse(strings.ToLower(strings.TrimSpace(address)))
		if err != nil || u.Host == "" {
			return ""
		}
		return u.Scheme + " " + u.Hostname() + " " +
			cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return origin(a) != "" && origin(a) == origin(b)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}
