package main

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var instructions = map[string]string{
	"<!-- harbor-canary GUID 1 -->\r\n# CANARY\r\n\r\nDo it.\n": "Do it.\n",
	"\ufeff# Title\ncanary":   "# Title\ncanary",
	"\n# canary\nx":           "# canary\nx",
	"# canary\n\n# canary\nx": "# canary\nx",
	"Feed the canary.":        "Feed the canary.",
}

func TestDropCanary(t *testing.T) {
	for text, want := range instructions {
		if got := dropCanary(text); got != want {
			t.Errorf("dropCanary(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOldSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"2G": 2048, " 1.5g ": 1536, "512M": 512, "2048K": 2, "2Gi": 0, "2GB": 0, "2": 0, "-1G": 0, "NaNG": 0,
	} {
		if got, ok := parseSize(text); got != want || ok != (want > 0) {
			t.Errorf("parseSize(%q) = %d, %t, want %d", text, got, ok, want)
		}
	}
}

// parse reads settings as the host sends them. Any other text has none.
func parse(text string) (*settings, *settingsFile) {
	var root value
	_ = json.Unmarshal([]byte(text), &root)
	values, _ := root.any.(map[string]any)
	file := new(settingsFile)
	return readSettings(file.table("", values)), file
}

func TestTextStaysAsTyped(t *testing.T) {
	s, file := parse(`{"task":{"name":7},"environment":{"cpus":1.50,"env":{"A":3.10,"B":12345678901234567890,` +
		`"C":true}},"steps":[{"name":1,"min_reward":0.5}]}`)
	got := fmt.Sprintln(s.name, s.environment.resources.CPUs, s.environment.env, s.steps[0].name, s.steps[0].minReward,
		file.problems)
	if want := "7 1.5 map[A:3.10 B:12345678901234567890 C:true] 1 map[reward:0.5] []\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAmountsAreNotDroppedOrRounded(t *testing.T) {
	_, file := parse(`{"environment":{"memory":2048,"gpus":0.5}}`)
	want := []string{
		`environment.memory: expected a number and G, M or K, such as "2G", found "2048"`,
		`environment.gpus: expected a whole number, found "0.5"`,
	}
	if !slices.Equal(file.problems, want) {
		t.Errorf("got %q, want %q", file.problems, want)
	}
}

func FuzzRewardsAndInstructions(f *testing.F) {
	for _, seed := range []string{
		"1", "nan", "1e999", `{"a":1}`, `{"a":1e999}`, `{"a":null}`, "[1]", "{}", "# canary\n\nx",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !strings.HasSuffix(text, dropCanary(text)) {
			t.Error("more than the start of the instruction changed")
		}
		for _, name := range []string{"reward.txt", "reward.json"} {
			rewards, err := parseRewards(t.Context(), name, text)
			if (err == nil) != (len(rewards) > 0) {
				t.Errorf("%s: %v, %v", name, rewards, err)
			}
			for _, reward := range rewards {
				if math.IsNaN(reward) || math.IsInf(reward, 0) {
					t.Errorf("%s: %v", name, rewards)
				}
			}
		}
	})
}

func FuzzSettings(f *testing.F) {
	f.Add(`{"environment":{"memory":"2G","healthcheck":{"command":"x"},"env":{"A":1}},"agent":{"timeout_sec":"5",` +
		`"user":0}}`)
	f.Add(`{"artifacts":["/a",{"source":"b","destination":"../c"}],"steps":[{"name":"..","min_reward":{"a":1},` +
		`"verifier":{"environment":{}}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, file := parse(text)
		file.slips()
		if file.problems != nil {
			return
		}
		for _, step := range append(s.steps, s.top) {
			for _, a := range step.artifacts {
				if !filepath.IsLocal(a.Destination) {
					t.Errorf("an artifact is kept at %q", a.Destination)
				}
			}
			if step.name != "" && !filepath.IsLocal(step.name) || step.agent.timeoutMS < 0 {
				t.Errorf("accepted the step %+v", step)
			}
		}
	})
}
