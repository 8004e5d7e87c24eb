package main

import (
	"context"
	"slices"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// The plugin is ordinary Go here, and a function stands in for the host.
func TestFailedCreateLeavesNothing(t *testing.T) {
	var removed []string
	ctx := guest.WithHost(t.Context(), func(_ context.Context, method string, request, _ any) error {
		switch method {
		case abi.RequestFileWrite:
			return abi.Errorf(abi.Internal, "the disk is full")
		case abi.RequestFileRemove:
			removed = append(removed, request.(abi.Paths).Paths...)
		}
		return nil
	})
	_, err := new(environment).Create(ctx, abi.SandboxSpec{Labels: map[string]string{abi.LabelCreate: "1"}})
	if err == nil {
		t.Error("Create succeeded")
	}
	if !slices.Contains(removed, dir("box-1")) || !slices.Contains(removed, labelFile("box-1")) {
		t.Errorf("removed only %q", removed)
	}
}
