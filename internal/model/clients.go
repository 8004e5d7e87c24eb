package model

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/rs/zerolog"

	"github.com/paddock-run/paddock/internal/config"
)

// Clients makes the clients of one user's models, which share their limits.
type Clients struct {
	// These are worked out on first use.
	Config    func() (*config.Config, error)
	Transport func() (*http.Transport, error)
	Getenv    func(string) string
	Log       zerolog.Logger

	service Service
}

// Open checks a model's settings, and returns its client. It contacts nothing.
func (cs *Clients) Open(choice config.Choice) (*Client, error) {
	c, err := cs.Config()
	if err != nil {
		return nil, err
	}
	resolved, err := c.Model(choice)
	if err != nil {
		return nil, err
	}
	var settings Settings
	transport, err := cs.Transport()
	if err := errors.Join(err, resolved.Decode(&settings)); err != nil {
		return nil, err
	}
	settings.Model = cmp.Or(settings.Model, choice.Ref)
	client, problems := cs.service.Client(settings, Options{Transport: transport, Getenv: cs.Getenv, Log: cs.Log})
	return client, resolved.Explain(problems)
}
