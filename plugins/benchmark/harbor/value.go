package main

import (
	"context"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// numeral is a number as it was typed, so that 3.10 is not 3.1 where text is wanted.
type numeral string

// value decodes JSON as an empty interface does, but with numerals for numbers.
type value struct{ any }

func (v *value) UnmarshalJSON(raw []byte) (err error) {
	// A text needs no request.
	decode := func(into any) { err = guest.ReadJSON(context.Background(), abi.Text(string(raw)), into) }
	switch c := raw[0]; {
	case c == '{':
		var entries map[string]value
		decode(&entries)
		values := make(map[string]any, len(entries))
		for key, entry := range entries {
			values[key] = entry.any
		}
		v.any = values
	case c == '[':
		var items []value
		decode(&items)
		values := make([]any, len(items))
		for i, item := range items {
			values[i] = item.any
		}
		v.any = values
	case c == '-' || c >= '0' && c <= '9':
		v.any = numeral(raw)
	default:
		decode(&v.any)
	}
	return err
}
