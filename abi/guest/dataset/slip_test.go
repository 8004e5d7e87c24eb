package dataset

import "testing"

func TestSlip(t *testing.T) {
	names := []string{"id", "prompt", "verify", "verify_files"}
	for word, want := range map[string]string{
		"ID": "id", "promt": "prompt", "porMpt": "prompt", "verifyFiles": "verify_files", "verfy_file": "verify_files",
		"idx": "", "level": "", "": "",
	} {
		if got := Slip(word, names); got != want {
			t.Errorf("Slip(%q) = %q, want %q", word, got, want)
		}
	}
}
