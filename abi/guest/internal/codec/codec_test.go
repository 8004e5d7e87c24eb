package codec

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/paddock-run/paddock/abi"
)

type inner struct {
	Shared string
	Deep   int8 `json:"deep,omitempty"`
}

type everything struct {
	inner
	Shared  bool
	Skipped int `json:"-"`
	Time    time.Time
	Any     any
	Raw     json.RawMessage `json:",omitempty"`
	Task    *abi.Task
	Exec    abi.Exec `json:",omitzero"`
	Scores  map[string]float64
	Small   uint16
}

// FuzzAgreesWithTheStandardLibrary compares verdicts and values, both ways.
func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"shared":true,"deep":-128,"Skipped":1,"time":"2026-01-02T03:04:05Z","raw": [1, {"a":null}],"small":65535}`,
		`{"any":{"a":[1.5e3,"\u00e9\ud83d\ude00\ud800\n\/",true,null,{}],"":[]}}`,
		`{"task":{"id":"é","steps":[{"prompt":{"parts":[{"bytes":"AP8="},{"base64":{"text":"\u0000"}}]}}]}}`,
		`{"exec":{"command":{"argv":["a",""],"env":{"A":"1"},"timeout_ms":5}},"scores":{"x":1e-9,"y":-0.5}}`,
		`{"deep":128}`, `{"deep":1.0}`, `{"small":-1}`, `{"task":[]}`, `{"time":"noon"}`, `{"any":01}`, `{"any":1e999}`,
		`{"any":[1,]}`, `{"a":1,}`, `{"a" 1}`, "{\"any\":\"\xff\"}", "{\"any\":\"\n\"}", `{"any":"\x"}`, `{} x`,
		"{}\x00", `nul`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > maxDepth {
			return
		}
		var got, want everything
		gotErr, wantErr := Unmarshal(data, &got), json.Unmarshal(data, &want)
		if (gotErr == nil) != (wantErr == nil) {
			t.Fatalf("error = %v, want %v", gotErr, wantErr)
		}
		if gotErr != nil {
			return
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("decoded %+v, want %+v", got, want)
		}
		mine, gotErr := Append(nil, got)
		theirs, wantErr := json.Marshal(want)
		if gotErr != nil || wantErr != nil {
			if gotErr == nil || wantErr == nil {
				t.Fatalf("error = %v, want %v", gotErr, wantErr)
			}
			return
		}
		var a, b any
		errA, errB := json.Unmarshal(mine, &a), json.Unmarshal(theirs, &b)
		if (errA == nil) != (errB == nil) || !reflect.DeepEqual(a, b) {
			t.Fatalf("encoded %s, want %s", mine, theirs)
		}
	})
}

func TestRefusals(t *testing.T) {
	for _, v := range []any{math.NaN(), map[int]int{1: 1}, func() {}} {
		if out, err := Append(nil, v); err == nil {
			t.Errorf("a %T was written as %s", v, out)
		}
	}
	var v any
	if err := Unmarshal([]byte(strings.Repeat("[", 5000)+strings.Repeat("]", 5000)), &v); err == nil {
		t.Error("5,000 levels of nesting were accepted")
	}
}
