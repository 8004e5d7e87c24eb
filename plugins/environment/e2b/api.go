package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

func (s *service) api() string {
	return strings.TrimRight(cmp.Or(s.APIURL, "https://api."+s.Domain), "/")
}

// call makes a request of the API, and waits out its limits. Body and into may be nil.
func (s *service) call(ctx context.Context, method, path string, body object, into any) (abi.HTTPResponse, error) {
	if !s.APIKey.IsSet() {
		return abi.HTTPResponse{}, abi.Errorf(abi.Unauthorized, "E2B needs a key: set E2B_API_KEY")
	}
	req := abi.HTTPRequest{
		Method: method, URL: s.api() + path, TimeoutMS: 120_000,
		Headers: []abi.Header{{Name: "X-API-Key", Secret: s.APIKey}, {Name: "Content-Type", Value: "application/json"}},
	}
	if body != nil {
		req.Body = guest.JSON(body)
	}
	began := time.Now()
	for pause := time.Second; ; pause = min(2*pause, 15*time.Second) {
		res, err := guest.HTTP(ctx, req)
		switch {
		case err != nil, res.Status/100 == 2 && into == nil:
			return res, err
		case res.Status/100 == 2:
			return res, guest.ReadJSON(ctx, res.Body, into)
		case res.Status != 429 || time.Since(began).Seconds() > s.CreateTimeout:
			return res, refusal(ctx, &res)
		}
		s.warned.Do(func() { guest.Warnf(ctx, "waiting for a limit: %v", refusal(ctx, &res)) })
		asked, _ := strconv.Atoi(res.Header("Retry-After")) // the limit on sandboxes gives none
		wait := cmp.Or(time.Duration(min(asked, 60))*time.Second, pause)
		if err := guest.Sleep(ctx, wait+rand.N(pause/2)); err != nil {
			return res, err
		}
	}
}

func refusal(ctx context.Context, res *abi.HTTPResponse) error {
	var said struct{ Message string }
	if guest.ReadJSON(ctx, res.Body, &said) != nil || said.Message == "" {
		said.Message = guest.Excerpt(ctx, res.Body)
	}
	failure := abi.Errorf(abi.Invalid, "E2B answered %d: %s", res.Status, said.Message)
	switch {
	case res.Status == 401, res.Status == 402, res.Status == 403:
		failure.Code = abi.Unauthorized
	case res.Status == 404:
		failure.Code = abi.Gone
	case res.Status == 429:
		failure.Code = abi.Unreachable
	case res.Status >= 500: // of which only 503 says that nothing was done
		failure.Code, failure.Retry, failure.Started = abi.Unreachable, true, res.Status != 503
	}
	return failure
}
