package plugin_test

import (
	"os"
	"testing"

	"github.com/paddock-run/paddock/internal/paddocktest"
	"github.com/paddock-run/paddock/internal/plugin"
)

// The go command starts its telemetry process only after it has written here.
func TestGoLeavesTheConfigDirectoryAlone(t *testing.T) {
	config := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", config)
	paddocktest.Must(t, plugin.Go(t.Context(), t.TempDir(), "env", "GOOS"))
	if left, err := os.ReadDir(config); err != nil || len(left) > 0 {
		t.Errorf("the config directory holds %v, %v", left, err)
	}
}
