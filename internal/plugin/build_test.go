package plugin_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-run/paddock/internal/plugin"
	"github.com/paddock-run/paddock/internal/testing/paddocktest"
)

func TestGoStartsNoTelemetryProcess(t *testing.T) {
	config := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", config)
	paddocktest.Must(t, plugin.Go(t.Context(), t.TempDir(), "env", "GOOS"))
	// The go command takes this token, and then starts the process.
	token := filepath.Join(config, "go", "telemetry", "local", "upload.token")
	if _, err := os.Stat(token); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("stat %s: %v, want no such file", token, err)
	}
}
