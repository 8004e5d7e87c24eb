package capability

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/home"
	"github.com/paddock-run/paddock/internal/base/secret"
)

func TestOnlyTheTokenThatIsKeptStaysMasked(t *testing.T) {
	dir := t.TempDir()
	s := &Server{Name: "p", host: NewHost(home.Find(func(string) string { return dir }), nil, nil)}
	const both = "first-token second-token"
	for _, c := range [][2]string{
		{"first-token", "[secret] second-token"}, {"first-token", "[secret] second-token"},
		{"second-token", "first-token [secret]"}, {"", both}, {"", both},
	} {
		if err := s.keep(t.Context(), abi.SecretKeep{Name: "n", Value: c[0]}); err != nil || secret.Mask(both) != c[1] {
			t.Errorf("after keeping %q: got %q and %v, want %q", c[0], secret.Mask(both), err, c[1])
		}
		if value, err := s.secret(abi.Kept("n")); value != c[0] || errors.Is(err, abi.NotFound) != (value == "") {
			t.Errorf("after keeping %q: its value is %q, %v", c[0], value, err)
		}
	}
}

func TestKeptTokensAreBounded(t *testing.T) {
	dir := t.TempDir()
	s := &Server{Name: "p", host: NewHost(home.Find(func(string) string { return dir }), nil, nil)}
	keep := func(name, value string) error { return s.keep(t.Context(), abi.SecretKeep{Name: name, Value: value}) }
	first, _ := s.keptFile("first")
	err := keep("first", "a")
	for i := range maxKeptTokens - 1 {
		err = errors.Join(err, os.Link(first, fmt.Sprint(first, i)))
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := keep("second", "b"); !errors.Is(err, abi.TooLarge) {
		t.Errorf("one token too many: got %v", err)
	}
	if err := errors.Join(keep("first", "c"), keep("first", ""), keep("second", "b")); err != nil {
		t.Errorf("replacing a token, and keeping one in the place of another: %v", err)
	}
}
