package results

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/base/secret"
)

// People share run directories, and no rule recognises every credential. So run.json
// holds no value of any plugin's variables, but "digest:SALT:SUM:CHECK". Stored runs
// depend on how those are worked out, so that must never change.
const (
	paramVariables = "env_variables"
	digestPrefix   = "digest:"
	digestRounds   = 4096
	sumBytes       = 16
	// checkBytes is the length of CHECK, which has no salt but the variable's name. It
	// lets runs that never met be compared, and is too short to confirm a guess.
	checkBytes = 2
)

type digest struct{ salt, sum, check string }

func newDigest(name, value string) digest {
	salt := strings.ToLower(rand.Text()[:16])
	return digest{salt, stretch(value, salt, sumBytes), stretch(value, name, checkBytes)}
}

func stretch(value, salt string, length int) string {
	key, err := pbkdf2.Key(sha256.New, value, []byte(salt), digestRounds, length)
	if err != nil {
		panic(err) // the lengths are constants
	}
	return hex.EncodeToString(key)
}

func parseDigest(text string) (d digest, ok bool) {
	rest, ok := strings.CutPrefix(text, digestPrefix)
	parts := strings.Split(rest, ":")
	if !ok || len(parts) != 3 || len(parts[1]) != 2*sumBytes {
		return d, false
	}
	return digest{parts[0], parts[1], parts[2]}, true
}

func (d digest) String() string { return digestPrefix + d.salt + ":" + d.sum + ":" + d.check }

func (d digest) matches(value string) bool {
	return stretch(secret.Mask(value), d.salt, sumBytes) == d.sum
}

// sameVariable compares two values, of which either may be a digest.
func sameVariable(a, b string) bool {
	digestA, sealedA := parseDigest(a)
	digestB, sealedB := parseDigest(b)
	switch {
	case a == secret.Masked || b == secret.Masked:
		return true
	case sealedA && sealedB:
		return digestA.check == digestB.check
	case sealedA:
		return digestA.matches(b)
	case sealedB:
		return digestB.matches(a)
	}
	return secret.Mask(a) == secret.Mask(b)
}

// holdsVariables reports whether a name in a run's identity is that of some variables.
func holdsVariables(name string) bool { return strings.HasSuffix(name, ".params."+paramVariables) }

// decodeVariables returns nothing for what is not a map.
func decodeVariables(raw json.RawMessage) map[string]string {
	var entries map[string]json.RawMessage
	_ = json.Unmarshal(raw, &entries)
	variables := make(map[string]string, len(entries))
	for name, entry := range entries {
		var value string
		if err := json.Unmarshal(entry, &value); err != nil {
			value = string(entry)
		}
		variables[name] = value
	}
	return variables
}

// sealed returns the run with a digest in place of each variable's value.
func (run Run) sealed() Run {
	s := sealer{}
	run.Identity = maps.Clone(run.Identity)
	for name, value := range run.Identity {
		if holdsVariables(name) {
			run.Identity[name] = s.variables(value)
		}
	}
	run.Benchmark, run.Harness = s.plugin(run.Benchmark), s.plugin(run.Harness)
	if run.Environment != nil {
		run.Environment = new(s.plugin(*run.Environment))
	}
	return run
}

// sealer holds the digest of each name and value, which run.json has twice.
type sealer map[[2]string]string

func (s sealer) plugin(p Plugin) Plugin {
	var params map[string]json.RawMessage
	if err := json.Unmarshal(p.Params, &params); err != nil || params[paramVariables] == nil {
		return p
	}
	params[paramVariables] = s.variables(params[paramVariables])
	p.Params, _ = json.Marshal(params) // it came from JSON
	return p
}

func (s sealer) variables(raw json.RawMessage) json.RawMessage {
	variables := decodeVariables(raw)
	if len(variables) == 0 {
		return raw
	}
	for name, value := range variables {
		// A known credential has not even a digest, which would let a weak one be guessed.
		if _, sealed := parseDigest(value); sealed || value == secret.Masked {
			continue
		}
		key := [2]string{name, value}
		if s[key] == "" {
			s[key] = newDigest(name, value).String()
		}
		variables[name] = s[key]
	}
	text, _ := json.Marshal(variables) // strings always have an encoding
	return text
}

// WithoutVariables returns a plugin's stored parameters less its variables, whose values are not there to be read back.
func (p Plugin) WithoutVariables(others ...string) json.RawMessage {
	params := map[string]json.RawMessage{}
	_ = json.Unmarshal(p.Params, &params) // it may have none
	for _, name := range append(others, paramVariables) {
		delete(params, name)
	}
	text, _ := json.Marshal(params) // it came from JSON
	return text
}

// LostVariables names those that one of the run's plugins had, and that it lacks in another.
func (run *Run) LostVariables(other *Run) (names []string) {
	for _, setting := range slices.Sorted(maps.Keys(run.Identity)) {
		if !holdsVariables(setting) {
			continue
		}
		now := decodeVariables(other.Identity[setting])
		for _, name := range slices.Sorted(maps.Keys(decodeVariables(run.Identity[setting]))) {
			if _, ok := now[name]; !ok {
				names = append(names, setting+"."+name)
			}
		}
	}
	return names
}
