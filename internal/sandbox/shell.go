package sandbox

import (
	"crypto/sha256"
	_ "embed"
	"fmt"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/sandbox/line"
)

//go:embed sh/keep.sh
var keepScript string

// Unkept starts a line for [Box.InShell] that leaves nothing to the next. One that ends late would undo the rest.
const Unkept = "_pk_saved=1; "

// InShell returns the command that runs a line in bash, which models write and images set up through
// BASH_ENV, or else in sh. With KeepsShell, it starts with the directory and the variables that the last one left.
//
// Those are in a file of the sandbox's, so that every process of Paddock shares them, and a line that
// hangs or exits takes nothing with it.
func (b *Box) InShell(text string) (abi.Command, line.Options) {
	args := []string{"-c", text}
	if b.KeepsShell {
		dir := "" // which is the home
		if b.provider.Has(abi.FeaturePrivateRoot) {
			dir = "/tmp"
		}
		name := fmt.Sprintf(".paddock-shell-%.8x", sha256.Sum256(fmt.Appendln(nil, b.Handle, b.User, b.Workspace)))
		args = []string{"-c", `eval "$1"; set --; eval "$_pk_line"; _pk_end`, "shell", keepScript, dir, name, text}
	}
	// Without --norc, bash reads .bashrc if it seems to be run by sshd.
	bash := func(program string) []string { return append([]string{program, "--norc"}, args...) }
	return abi.Command{Argv: bash("bash")},
		line.Options{Or: [][]string{bash("/bin/bash"), append([]string{"/bin/sh"}, args...)}}
}
