package main

import (
	"testing"

	"github.com/paddock-run/paddock/abi"
)

func TestAnalyze(t *testing.T) {
	found, err := (&analyzer{Words: "give up"}).Analyze(t.Context(), abi.Review{Steps: []abi.Said{
		{Step: 1, Source: "user", Text: abi.Text("Never give up.")},
		{Step: 2, Source: "agent", Text: abi.Text("I give up.")},
	}})
	if err != nil || len(found.Findings) != 1 || found.Findings[0].Step != 2 {
		t.Errorf("got %+v, %v", found, err)
	}
}
