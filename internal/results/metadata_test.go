package results

import "testing"

func TestAnAccentIsOneValueHoweverItIsEncoded(t *testing.T) {
	m := ParseMetadata(map[string]string{"place": `["caf\u00e9", "cafe\u0301 "]`})
	if len(m["place"]) != 1 || !m.Matches(map[string][]string{"place": {"cafe\u0301"}}) {
		t.Errorf("got %q", m)
	}
}
