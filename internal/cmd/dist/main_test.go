package main

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
)

func TestAnArchiveUnpacksToAProgram(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"paddock": "#!/bin/sh\necho runs\n", "LICENSE": "licence\n", "README.md": "readme\n",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	archive, err := pack("release", "paddock")
	if err != nil {
		t.Fatal(err)
	}
	use := exec.Command("sh", "-ec", "tar -xzf -; cd release; ./paddock; cat LICENSE README.md")
	use.Stdin = bytes.NewReader(archive)
	if output, err := use.CombinedOutput(); err != nil || string(output) != "runs\nlicence\nreadme\n" {
		t.Errorf("got %q, %v", output, err)
	}
}
