package host_test

import (
	"testing"

	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

// TestMain gives the examples a home and a directory of their own.
func TestMain(m *testing.M) { paddocktest.MainInHome(m) }
