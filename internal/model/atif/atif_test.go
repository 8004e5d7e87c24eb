package atif

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/secret"
	"github.com/paddock-run/paddock/internal/testing/modeltest"
)

type directory string

func (d directory) Create(name string) (*os.File, error) {
	path := filepath.Join(string(d), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.Create(path)
}

func newWriter(t *testing.T) *Writer { return &Writer{Files: directory(t.TempDir()), Name: "t.json"} }

func flush(t *testing.T, w *Writer) modeltest.Trajectory {
	t.Helper()
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return modeltest.ReadTrajectory(t, w.path)
}

// FuzzWriter adds any messages in any order. The file must be valid after each.
func FuzzWriter(f *testing.F) {
	const key = "sk-0123456789abcdef"
	secret.Register(key)
	for _, text := range []string{
		"", `{"a":"` + key + `"}`, "\xff\x00\"\\", `{"a":"\ud800"}`, `[1]`, `{"a":1e999}`,
		strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200),
	} {
		f.Add([]byte{3, 0, 8, 18, 3, 131, 4, 16, 17, 146, 19, 20, 2, 1, 11, 5, 21, 30}, text)
	}
	f.Fuzz(func(t *testing.T, script []byte, text string) {
		w := newWriter(t)
		w.SetTools([]abi.Tool{{Name: "f", Description: text}})
		var parts []abi.Part
		for i, b := range script[:min(len(script), 40)] {
			kind := []string{
				abi.PartText, abi.PartReasoning, abi.PartToolCall, abi.PartToolResult, abi.PartImage, "new",
				abi.PartToolCall, abi.PartToolResult,
			}[b&7]
			parts = append(parts, abi.Part{
				Type: kind, Data: abi.Text(text), ID: text[:min(len(text), int(b>>6))], Name: text,
				MediaType: "image/png",
			})
			if b >= 128 {
				continue
			}
			w.Agent.Name = text[:len(text)*(i%2)] // so that the tail shrinks too
			from := []string{abi.FromUser, abi.FromSystem, abi.FromAssistant, "?"}[b>>3&3]
			w.Add(Entry{
				Message: abi.Message{From: from, Parts: parts}, ByModel: i%3 > 0, Usage: abi.Usage{InputTokens: 1},
			})
			parts = nil
			flush(t, w)
			if written, err := os.ReadFile(w.path); err != nil || strings.Contains(string(written), key) {
				t.Fatalf("%v, or the key is in\n%s", err, written)
			}
		}
	})
}

func TestFlushLeavesEarlierStepsAlone(t *testing.T) {
	w := newWriter(t)
	w.Add(Entry{Message: abi.Say(abi.FromUser, abi.Text("first"))})
	flush(t, w)
	text, err := os.ReadFile(w.path)
	if err := errors.Join(err,
		os.WriteFile(w.path, []byte(strings.Replace(string(text), "first", "FIRST", 1)), 0o644)); err != nil {
		t.Fatal(err)
	}
	w.Add(Entry{
		Message: abi.Say(abi.FromAssistant, abi.Text("second")), ByModel: true,
		Usage: abi.Usage{InputTokens: 7, OutputTokens: 2}, CostUSD: new(0.5),
	})
	w.Count(abi.Usage{InputTokens: 1}, new(0.25))
	got := flush(t, w)
	summary := fmt.Sprint(got.Steps[0].Message.Text, got.Final.Steps, got.Final.Prompt, got.Final.Completion,
		*got.Final.CostUSD)
	if summary != "FIRST2 8 2 0.75" {
		t.Errorf("got %s", summary)
	}
}

func TestLongTextIsCut(t *testing.T) {
	w := newWriter(t)
	w.Add(Entry{Message: abi.Say(abi.FromUser, abi.Text(strings.Repeat("x", maxText+1)))})
	text, err := os.ReadFile(w.path)
	if err != nil || !strings.Contains(string(text), `x\n[cut: it had 16777217 bytes]`) {
		t.Errorf("%v, or no note", err)
	}
}
