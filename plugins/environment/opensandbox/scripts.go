package main

import (
	_ "embed"
	"strings"
	"sync"
)

// Execd drops line ends and mangles bytes, has no stdin, and cannot tell a
// timeout from any other kill. So it is given only these scripts, which take
// their arguments as variables and answer in one line that starts with "paddock".
// They run in bash, dash and busybox.
var (
	//go:embed sh/report.sh
	reportSource string
	//go:embed sh/run.sh
	runSource string
	//go:embed sh/look.sh
	lookSource string
	//go:embed sh/stop.sh
	stopSource string
	//go:embed sh/pin.sh
	pinSource string
	//go:embed sh/account.sh
	accountSource string
	//go:embed sh/memory.sh
	memorySource string

	runScript     = script(runSource)
	lookScript    = script(lookSource)
	stopScript    = script(stopSource)
	pinScript     = script(pinSource)
	accountScript = script(accountSource)
	memoryScript  = script(memorySource)
)

// script returns a source as it is sent: after report.sh, without comments or indentation.
func script(source string) func() string {
	return sync.OnceValue(func() string {
		var text strings.Builder
		for line := range strings.Lines(reportSource + source) {
			if line = strings.TrimLeft(line, "\t\n"); !strings.HasPrefix(line, "#") {
				text.WriteString(line)
			}
		}
		return text.String()
	})
}
