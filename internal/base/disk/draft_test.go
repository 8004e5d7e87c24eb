package disk

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestAScriptRunsAsSoonAsItIsWritten(t *testing.T) {
	dir, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = dir.Close() }()
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			name := strconv.Itoa(i)
			for range 50 {
				if err := Replace(dir, name, strings.NewReader("#!/bin/sh\n"), Attributes{Mode: 0o755}); err != nil {
					t.Error(err)
					return
				}
				if err := exec.Command(filepath.Join(dir.Name(), name)).Run(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
}
