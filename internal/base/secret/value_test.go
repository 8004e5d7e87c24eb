package secret

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestMaskingAValueKeepsItsShapeAndItsOriginal(t *testing.T) {
	isolate(t)
	type record struct {
		Text   string
		Number int `json:"s3cr3t-pw"`
		When   time.Time
		Next   *record           `json:",omitempty"`
		Any    any               `json:",omitempty"`
		Names  map[string]string `json:",omitempty"`
		Raw    json.RawMessage   `json:",omitempty"`
	}
	Register("s3cr3t-pw")
	Register("987654321")
	original := &record{
		Number: 987654321, When: time.Unix(1, 0).UTC(), Next: &record{Text: "a s3cr3t-pw"},
		Any: []any{"987654321", 1.5, nil}, Names: map[string]string{"s3cr3t-pw": "s3cr3t-pw"},
		Raw: []byte(`["s3cr3t-pw", 987654321]`),
	}
	before, _ := json.Marshal(original)
	got, err := json.Marshal(MaskValue(original))
	want := strings.ReplaceAll(`{"Text":"","s3cr3t-pw":987654321,"When":"1970-01-01T00:00:01Z",`+
		`"Next":{"Text":"a X","s3cr3t-pw":0,"When":"0001-01-01T00:00:00Z"},"Any":["X",1.5,null],"Names":{"X":"X"},`+
		`"Raw":["X","X"]}`, "X", Masked)
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	if after, _ := json.Marshal(original); string(after) != string(before) {
		t.Errorf("the original became %s", after)
	}
}
