package agent

import (
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// common is how most programs' files give a server, and so how a command of the user's own is told.
var common = map[string]string{
	abi.MCPStdio: `{{NAME}}: {"type": "stdio", "command": {{COMMAND}}, "args": {{ARGS}}}`,
	abi.MCPHTTP:  `{{NAME}}: {"type": "http", "url": {{URL}}, "headers": {{HEADERS}}}`,
	abi.MCPSSE:   `{{NAME}}: {"type": "sse", "url": {{URL}}, "headers": {{HEADERS}}}`,
	"between":    ", ",
}

// describeServers writes each in the form for its transport. Those that have none it tells of in a notice, from
// which an agent with a shell can still use them.
func describeServers(servers []abi.MCPServer, forms map[string]string) (entries, notice string) {
	var written []string
	for _, s := range servers {
		argv := append([]string{s.Command}, s.Args...)
		if forms[s.Transport] == "" {
			where := s.URL
			if s.Transport == abi.MCPStdio {
				where = abi.Quote(argv...)
			}
			notice += "\n- " + s.Name + ", by " + s.Transport + ": " + where
			continue
		}
		var inJSON, inTOML []string
		for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
			v := values{"name": name, "value": s.Headers[name]}.quoted()
			inJSON, inTOML = append(inJSON, v["name"]+": "+v["value"]), append(inTOML, v["name"]+" = "+v["value"])
		}
		v := values{"NAME": s.Name, "COMMAND": s.Command, "URL": s.URL}.quoted()
		v["ARGS"], v["ARGV"] = guest.JSON(append([]string{}, s.Args...)).Text, guest.JSON(argv).Text
		v["HEADERS"], v["HEADERS_TOML"] = "{"+strings.Join(inJSON, ", ")+"}", "{"+strings.Join(inTOML, ", ")+"}"
		written = append(written, v.expand(forms[s.Transport]))
	}
	if notice != "" {
		notice = "\n\nYou can use these servers of the Model Context Protocol:" + notice + "\n"
	}
	return strings.Join(written, forms["between"]), notice
}
