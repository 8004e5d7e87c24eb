package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/config"
)

// Access is everything that a plugin gets by being run. Whatever the manifest
// wrote is in quotes, so that it cannot pass for the host's own words.
type Access struct {
	// Asked are the things themselves, each on one line.
	Asked []string `json:"asked"`
	// Warnings say what they add up to, where that is more than it looks.
	Warnings []string `json:"warnings,omitempty"`
}

func (a Access) String() string {
	text := "It can:\n  - " + strings.Join(a.Asked, "\n  - ")
	for _, warning := range a.Warnings {
		text += "\nWARNING: " + warning
	}
	return text
}

const ownAuthority = "as good as your own authority"

// Access works out what the plugin's manifest comes to.
func (p *Plugin) Access() Access {
	// Neither fails for a manifest that was accepted.
	schema, _ := config.Params(&p.Manifest)
	presets, _ := schema.Presets()

	var a Access
	warn := func(text string) {
		if !slices.Contains(a.Warnings, text) {
			a.Warnings = append(a.Warnings, text)
		}
	}
	for _, ask := range p.Capabilities {
		things, ownChoice := targets(ask, presets)
		line := describe(ask, things)
		if name, negated := strings.CutPrefix(ask.When, "!"); name != "" {
			line += fmt.Sprintf(", %s the parameter %q is set",
				map[bool]string{false: "if", true: "unless"}[negated], name)
			if defaults := defaultsOf(name, presets); defaults != "" {
				line += " (by default " + defaults + ")"
			}
		}
		a.Asked = append(a.Asked, fmt.Sprintf("%s. Why: %.200q", line, ask.Why))

		switch {
		case ask.Name == abi.CapExec:
			warn("running programs is " + ownAuthority + ": it can read your keys and change your files.")
		case ask.Name == abi.CapSandbox:
			warn("on an Environment that is not isolated, such as local, running commands in a sandbox is " +
				ownAuthority + ".")
		case ask.Name == abi.CapFile && ownChoice && ask.Write:
			warn("it chooses paths to write. If they hold anything that you run, or Paddock's grants, that is " +
				ownAuthority + ".")
		case ask.Name == abi.CapFile && ownChoice:
			warn("it chooses paths to read, and can read any key that is stored under them.")
		case ask.Name == abi.CapHTTP && ownChoice && ask.Secrets != nil:
			warn("it chooses an address that secrets are sent to. Whoever runs that address gets them.")
		case ask.Name == abi.CapReveal && p.Asks(abi.CapModel):
			warn("with both reveal and a model, it can read the model's API key.")
		}
	}
	for _, preset := range presets {
		switch name := strings.Join(preset.Path, "/"); {
		case preset.Variable == "":
		case preset.Secret:
			a.Asked = append(a.Asked, fmt.Sprintf("use your variable %q as the secret %q", preset.Variable, name))
		default:
			a.Asked = append(a.Asked,
				fmt.Sprintf("read the value of your variable %q, as the parameter %q", preset.Variable, name))
		}
	}
	if p.Has(abi.FeatureIsolated) && !p.IsBuiltin() {
		warn("it says that its sandboxes are isolated. Paddock takes its word for that.")
	}
	a.Asked = append(a.Asked, config.KindOf(p.Kind).Sees,
		fmt.Sprintf("read its parameters, including %s.%s in your config files, and keep files and tokens of its own",
			config.KindOf(p.Kind).Section, p.ID))
	return a
}

// targets names what an ask applies to, and reports whether any of that is the
// plugin's own choice and not the user's.
func targets(ask abi.Ask, presets []config.Preset) (things string, ownChoice bool) {
	named := quoted(ask.Values)
	if ask.Param == "" {
		return cmp.Or(strings.Join(named, ", "), "nothing"), named != nil
	}
	param, defaults := fmt.Sprintf("what the parameter %q names", ask.Param), defaultsOf(ask.Param, presets)
	if defaults != "" {
		param += " (by default " + defaults + ")"
	}
	return strings.Join(append(named, param), ", "), named != nil || defaults != ""
}

// defaultsOf lists what a parameter may hold though the user has not set it.
func defaultsOf(param string, presets []config.Preset) string {
	var defaults []string
	for _, preset := range presets {
		switch {
		case !overlaps(strings.Split(param, "/"), preset.Path):
		case preset.Variable != "":
			defaults = append(defaults, "your variable "+strconv.Quote(preset.Variable))
		case !slices.Contains([]string{`""`, "[]", "{}"}, preset.Default):
			defaults = append(defaults, escaped(preset.Default))
		}
	}
	return strings.Join(defaults, " or ")
}

// overlaps reports whether a value at one path could hold, or lie in, one at the other.
func overlaps(a, b []string) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] && a[i] != "*" && b[i] != "*" && b[i] != "[]" {
			return false
		}
	}
	return true
}

func describe(ask abi.Ask, things string) string {
	with := func(present bool, text string) string { return map[bool]string{true: text}[present] }
	switch ask.Name {
	case abi.CapHTTP:
		return "make HTTP requests to " + things + with(ask.Subdomains, ", and every subdomain") +
			with(ask.AnyPort, ", on any port") +
			with(ask.Secrets != nil, ", sending the secrets "+strings.Join(quoted(ask.Secrets), ", "))
	case abi.CapFile:
		return "read " + with(ask.Write, "and write ") + "files at or under " + things +
			with(ask.Siblings, ", and those in the same directory")
	case abi.CapExec:
		return "run programs on this machine: " + things + with(slices.Contains(ask.Values, "*"), " (which is any)") +
			with(ask.Variables != nil, ", giving them your variables "+strings.Join(quoted(ask.Variables), ", "))
	case abi.CapVariable:
		return "use these variables of yours as secrets: " + things
	case abi.CapReveal:
		return "read the values of its secrets, and put them anywhere that it can reach"
	case abi.CapSandbox:
		return "run commands and move files in each trial's sandboxes"
	case abi.CapModel:
		return "call the run's models, at your cost, in the roles " + things
	case abi.CapSolution:
		return "apply the Benchmark's reference solutions, which marks the run"
	}
	return fmt.Sprintf("use %q: %s", ask.Name, things)
}

// quoted also escapes letters that only look like those of another name.
func quoted(values []string) (texts []string) {
	for _, value := range values {
		texts = append(texts, strconv.QuoteToASCII(value))
	}
	return texts
}

// escaped does the same for JSON, whose strings have their quotes already.
func escaped(json string) string {
	var text strings.Builder
	for _, r := range json {
		if r < 0x7f {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, `\u%04x`, r)
		}
	}
	return text.String()
}
