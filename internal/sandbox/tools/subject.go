package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sandbox/line"
	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

// searchTime bounds a search, and the reading of a page. What was found by then is a partial result.
const searchTime = 60 * time.Second

// subject is the path that a file tool works on. Noun says what it is, for an error.
type subject struct{ noun, path string }

func fileAt(name string) subject { return subject{"File", name} }
func pathAt(name string) subject { return subject{"Path", name} }

func (s subject) place() paddockd.Place { return paddockd.Place{Path: paddockd.Raw(s.path)} }

func (s subject) fail(reason string) error { return mistakef("%s '%s': %s", s.noun, s.path, reason) }

// explain makes a mistake of an error that is about the path, in the words that models know.
func (s subject) explain(err error) error {
	if err == nil || errors.Is(err, abi.Canceled) {
		return err
	}
	reason, isAbout := strings.CutPrefix(err.Error(), fmt.Sprintf("%.600s: ", s.path))
	switch {
	case !isAbout:
		return err
	case errors.Is(err, abi.NotFound):
		reason = strings.ToLower(s.noun) + "_not_found"
	case errors.Is(err, abi.Permission):
		reason = "permission_denied"
	case errors.Is(err, abi.IsDirectory), reason == paddockd.NotRegular:
		reason = "not_a_file"
	case reason == paddockd.NotDirectory:
		reason = "not_a_directory"
	}
	return s.fail(reason)
}

// read returns a whole file. TooLarge is the reason to give for one of over maxBytes.
func (s subject) read(ctx context.Context, box *sandbox.Box, maxBytes int64, tooLarge string) (string, error) {
	got, err := box.Read(ctx, paddockd.Read{Place: s.place(), MaxBytes: maxBytes, InTurn: true})
	switch {
	case errors.Is(err, abi.TooLarge):
		return "", s.fail(tooLarge)
	case err != nil:
		return "", s.explain(err)
	}
	return blob.String(got.Data)
}

// store writes in place, which keeps a file's owner, mode and links. Version is as for [paddockd.Write].
func (s subject) store(ctx context.Context, box *sandbox.Box, content, version string) error {
	w := paddockd.Write{Place: s.place(), How: paddockd.InPlace, Version: version}
	return box.Write(ctx, w, blob.FromString(content))
}

func (s subject) search(ctx context.Context, box *sandbox.Box, req paddockd.Search) (found paddockd.Found, err error) {
	req.Place = s.place()
	err = box.Call(ctx, line.Call{Op: paddockd.OpSearch, Body: req, Result: &found, Limit: searchTime})
	return found, s.explain(err)
}
