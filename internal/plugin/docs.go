package plugin

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/text"
	"github.com/paddock-run/paddock/internal/config"
)

// group is some of a plugin's parameters, under a heading.
type group struct {
	title      string
	parameters []config.Parameter
}

func (p *Plugin) parameters() ([]group, error) {
	schema, err := config.Params(&p.Manifest)
	if err != nil {
		return nil, err
	}
	all, err := schema.Parameters()
	groups := []group{{title: "Parameters"}, {title: "Parameters that Paddock adds"}}
	for _, parameter := range all {
		g := &groups[0]
		if name, _, _ := strings.Cut(parameter.Name, "["); config.IsHostParam(&p.Manifest, name) {
			g = &groups[1]
		}
		g.parameters = append(g.parameters, parameter)
	}
	return slices.DeleteFunc(groups, func(g group) bool { return g.parameters == nil }), err
}

// FeatureNames returns the features that the plugin declares.
func (p *Plugin) FeatureNames() (names []string) {
	for _, f := range p.Features {
		names = append(names, string(f))
	}
	return names
}

// Text returns the plugin's reference page, for a terminal.
func (p *Plugin) Text() (string, error) {
	groups, err := p.parameters()
	var page strings.Builder
	page.WriteString(wrap(p.String()+" "+p.Version, "") + "\n" + wrap(p.Description, ""))
	if p.Features != nil {
		page.WriteString("\n" + wrap("Features: "+strings.Join(p.FeatureNames(), ", "), ""))
	}
	for _, g := range groups {
		fmt.Fprintf(&page, "\n%s:\n", g.title)
		for _, parameter := range g.parameters {
			facts := append([]string{parameter.Type}, parameter.Notes...)
			if fallback := fallback(parameter, func(s string) string { return s }); fallback != "" {
				facts = append(facts, "default "+fallback)
			}
			fmt.Fprintf(&page, "\n  %s\n%s",
				text.Line(parameter.Name+" ("+strings.Join(facts, "; ")+")"), wrap(parameter.Description, "      "))
		}
	}
	return page.String(), err
}

// fallback says what a parameter is when it is not set.
func fallback(p config.Parameter, code func(string) string) string {
	var sources []string
	for _, variable := range p.Variables {
		sources = append(sources, code("$"+variable))
	}
	if p.Default != "" {
		sources = append(sources, code(p.Default))
	}
	return strings.Join(sources, ", else ")
}

func wrap(s, indent string) string {
	const width = 100
	var out strings.Builder
	column := 0
	for word := range strings.FieldsSeq(s) {
		word = text.Line(word)
		switch length := utf8.RuneCountInString(word); {
		case column == 0:
			out.WriteString(indent)
			column = len(indent) + length
		case column+1+length > width:
			out.WriteString("\n" + indent)
			column = len(indent) + length
		default:
			out.WriteByte(' ')
			column += 1 + length
		}
		out.WriteString(word)
	}
	if column > 0 {
		out.WriteByte('\n')
	}
	return out.String()
}

// Markdown returns the plugin's reference page. No text of the manifest's becomes markup.
func (p *Plugin) Markdown() (string, error) {
	groups, err := p.parameters()
	var page strings.Builder
	fmt.Fprintf(&page, "# %s `%s`\n\nVersion %s. %s\n",
		config.KindOf(p.Kind).Title, p.ID, MarkdownText(p.Version), MarkdownText(p.Description))
	if p.Features != nil {
		fmt.Fprintf(&page, "\nFeatures: %s.\n", MarkdownText(strings.Join(p.FeatureNames(), ", ")))
	}
	for _, g := range groups {
		fmt.Fprintf(&page, "\n## %s\n\n%s", g.title, MarkdownTable(g.parameters))
	}
	page.WriteString("\n## What it can do\n\n")
	for _, line := range p.Access().Asked {
		fmt.Fprintf(&page, "- %s\n", MarkdownText(line))
	}
	return page.String(), err
}

// MarkdownTable lays parameters out.
func MarkdownTable(parameters []config.Parameter) string {
	var table strings.Builder
	table.WriteString("| Name | Type | Default | Description |\n|---|---|---|---|\n")
	for _, p := range parameters {
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n",
			code(p.Name), MarkdownText(strings.Join(append([]string{p.Type}, p.Notes...), "; ")), fallback(p, code),
			MarkdownText(p.Description))
	}
	return table.String()
}

// MarkdownText escapes text for the middle of a line of Markdown.
func MarkdownText(s string) string {
	s = text.Line(strings.Join(strings.Fields(s), " "))
	var out strings.Builder
	for i, r := range s {
		// An underscore after a letter cannot open emphasis.
		if strings.ContainsRune("\\`*[]<>|&~$", r) ||
			r == '_' && (i == 0 || !abi.IsVariableName("x"+s[i-1:i]) || s[i-1] == '_') {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// code returns text as a code span for a table's cell.
func code(s string) string {
	if s == "" || strings.ContainsAny(s, "`|") {
		return MarkdownText(s)
	}
	return "`" + text.Line(s) + "`"
}
