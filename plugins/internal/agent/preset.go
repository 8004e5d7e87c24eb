package agent

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Preset says how to install, configure and start a program. The manifests describe its fields.
type Preset struct {
	Program       string            `json:"program"`
	Version       string            `json:"version"`
	Protocols     []string          `json:"protocols"`
	ProtocolNames map[string]string `json:"protocol_names"`
	Pack          Pack              `json:"pack"`
	Install       string            `json:"install"`
	PrintVersion  string            `json:"print_version"`
	KeyVariables  []string          `json:"key_variables"`
	Env           map[string]string `json:"env"`
	Files         map[string]string `json:"files"`
	MCP           map[string]string `json:"mcp"`
	Run           *string           `json:"run"`
	ACP           *string           `json:"acp"`
}

//go:embed presets
var builtin embed.FS

// findPreset returns nil if there is none of that name. The user's own come first.
func (a *Agent) findPreset(name string) *Preset {
	if p, ok := a.Presets[name]; ok {
		return &p
	}
	var p Preset
	text, err := builtin.ReadFile("presets/" + name + ".json")
	if err != nil || json.Unmarshal(text, &p) != nil {
		return nil
	}
	return &p
}

// presetNames returns those of the presets that can be started in the agent's way.
func (a *Agent) presetNames() []string {
	names := slices.Collect(maps.Keys(a.Presets))
	files, _ := builtin.ReadDir("presets") // it is embedded
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".json"))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names),
		func(name string) bool { return a.words(a.findPreset(name)) == nil })
}

// words returns what follows a preset's program in a shell line, or nil if it cannot be started in the agent's way.
func (a *Agent) words(p *Preset) *string {
	if a.SpeaksACP {
		return p.ACP
	}
	return p.Run
}

// values are what a preset's texts can refer to, by name.
type values map[string]string

// expand replaces each {{NAME}} that is among the values, and leaves all else.
func (v values) expand(text string) string {
	var pairs []string
	for name, value := range v {
		pairs = append(pairs, "{{"+name+"}}", value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// quoted returns the values as strings that JSON, YAML and TOML all read alike.
func (v values) quoted() values {
	quoted := values{}
	for name, value := range v {
		var text strings.Builder
		for _, r := range guest.JSON(value).Text {
			if r >= 0x7f && r <= 0x9f || r == 0xfffe || r == 0xffff { // which only JSON takes as they are
				fmt.Fprintf(&text, `\u%04x`, r)
			} else {
				text.WriteRune(r)
			}
		}
		quoted[name] = text.String()
	}
	return quoted
}

// assignments returns the start of a shell line that sets the values, and exports none.
func (v values) assignments() (line string) {
	for name, value := range v {
		line += name + "=" + abi.Quote(value) + "; "
	}
	return line
}

// describeModel returns the values that say how to call the model.
func (a *Agent) describeModel(model abi.ModelEndpoint) values {
	v := values{
		"MODEL": model.Model, "BASE_URL": model.BaseURL, "API_URL": strings.TrimSuffix(model.BaseURL, "/v1") + "/v1",
		"PROTOCOL": cmp.Or(a.preset.ProtocolNames[model.Protocol], model.Protocol), "NO_WEB": "1",
	}
	if a.WebSearch {
		v["NO_WEB"] = ""
	}
	return v
}

// files returns those that a preset has written in the state directory.
func (a *Agent) files(v values, prompt, servers string) (files []abi.File) {
	v = maps.Clone(v)
	v["INSTRUCTIONS"] = a.systemPrompt()
	v["TASK"] = strings.TrimPrefix(a.systemPrompt()+"\n\n"+prompt, "\n\n")
	v = v.quoted()
	entry := map[string]any{}
	maps.Copy(entry, a.PiModel)
	entry["id"] = json.RawMessage(v["MODEL"])
	v["PI_MODEL"], v["MCP_SERVERS"] = guest.JSON(entry).Text, servers
	for name, text := range a.preset.Files {
		files = append(files, abi.File{Path: name, Data: abi.Text(v.expand(text))})
	}
	return files
}

// needsPrompt reports whether a preset's files hold the prompt, which otherwise stays in the host.
func (p *Preset) needsPrompt() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.Files)), func(text string) bool {
		return strings.Contains(text, "{{TASK}}")
	})
}
