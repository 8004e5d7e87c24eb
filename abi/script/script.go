// Package script holds the shell scripts that the host and the guest kit both run in
// sandboxes. A plugin reaches them through package shell.
package script

import (
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// The exit codes by which a script names a failure. Every script that the host or a built-in
// plugin runs on files gives them these meanings.
const (
	ExitNotFound     = 71
	ExitIsDirectory  = 72
	ExitPermission   = 73
	ExitTooLarge     = 74
	ExitNotRegular   = 75
	ExitNotDirectory = 76
	ExitTaken        = 77 // the name is
	ExitNotEmpty     = 78
	ExitNotFree      = 79 // the caller required that the name be free
	ExitOtherKind    = 80 // the caller required another kind of file
	ExitReadOnly     = 81
	ExitIsWorkspace  = 82
	ExitOutside      = 83 // the path leads out of the workspace
	ExitNoDirectory  = 84 // a directory that is to be searched is missing
)

// Reader returns a command that runs the first line of its stdin, as written by [Line].
func Reader() []string { return []string{"/bin/sh", "-c", `IFS= read -r _pn && eval "$_pn"`} }

// Line returns a script as one line for [Reader]. A newline may stand in it only
// within single quotes, as [abi.Quote] leaves it.
func Line(script string) abi.Data {
	if strings.Contains(script, "\n") {
		script = `_pn=$(printf '\n.'); _pn=${_pn%.}; ` + strings.ReplaceAll(script, "\n", `'"$_pn"'`)
	}
	return abi.Text(script + "\n")
}

// Become returns the statements that turn a shell into the command: they set its
// variables and exec it.
func Become(cmd *abi.Command) string {
	script := "unset OLDPWD; "
	for name, value := range cmd.Env {
		script += "export " + abi.Quote(name+"="+value) + "; "
	}
	return script + "exec " + abi.Quote(cmd.Args()...)
}
