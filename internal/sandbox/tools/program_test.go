package tools_test

func testKeptShell(a agent) {
	a.refuses("start_program", args{"command": "true"}, "there is no tool")
	a.box.KeepsShell, a.box.Secrets = true, map[string]string{"KEY": "not-for-the-disk", "DROPPED": "x"}
	run := func(command, want string) { a.Helper(); a.gives("execute", args{"command": command}, want+succeeded) }
	run(`mkdir "it's here" && cd "it's here"; export A="a 'b'
PATH=c"; B=plain; PATH=$PATH:/added; unset DROPPED`, "")
	run(`pwd; echo "$A|$B|${PATH##*:}|${DROPPED-unset}|$KEY|$#"; sh -c 'echo "${A%% *}|$B"'`,
		"@/it's here\na 'b'\nPATH=c|plain|/added|unset|not-for-the-disk|0\na|\n")
	run(`cat /tmp/.paddock-shell-* "$HOME"/.paddock-shell-* 2>/dev/null | grep -c "$KEY"; unset B`, "0\n")

	// However a line ends, the next one works.
	a.mentions("execute", args{"command": "C=exited; exit 3"}, "exit code 3")
	a.mentions("execute", args{"command": "set -eu; D=failed; false; D=late"}, "exit code 1")
	a.mentions("execute", args{"command": "if then"}, "Command failed")
	a.mentions("execute", args{"command": "sleep 600", "timeout": 1}, "Timed out")
	run("trap 'echo bye' EXIT; E=trapped", "bye\n")
	run(`echo "${B-unset} $C $D $E"; rmdir "$PWD"`, "unset exited failed trapped\n")
	a.mentions("execute", args{"command": "pwd"}, "@\n"+succeeded)
	run("pwd", "@\n")
	if a.sh("command -v bash || :") != "" {
		run(`f() { echo "in $1"; }; list=(x "y z")`, "")
		run(`f "${list[1]}"`, "in y z\n")
	}
}

func testPrograms(a agent) {
	a.box.KeepsShell = true
	a.gives("execute", args{"command": "mkdir sub; cd sub; export NAME=kept"}, succeeded)
	a.gives("start_program", args{"wait": 600, "until": "> ", "command": `[ -t 0 ] || exit; cd ..
		while printf '%s> ' $NAME; read -r word; do echo "got $word"; done`},
		"kept> \n[Program 1 is running]")
	a.gives("start_program", args{"wait": 600, "until": "begun\n", "command": "echo $$ >pid; echo begun; sleep 900"},
		"begun\n\n[Program 2 is running]")
	a.gives("type_to_program", args{"id": 1, "text": "one\n", "wait": 600, "until": "> "},
		"one\ngot one\nkept> \n[Program 1 is running]")
	a.gives("read_program", args{"id": 1, "wait": 0}, "\n[Program 1 is running]")
	a.mentions("type_to_program", args{"id": 1, "text": "\x04", "wait": 600}, "[Program 1 ended with exit code 0]")
	a.refuses("read_program", args{"id": 1}, "there is no program 1")
	a.mentions("stop_program", args{"id": 2}, "[Program 2 was stopped]")
	a.gives("execute", args{"command": `pwd; kill -0 "$(cat pid)" 2>/dev/null || echo ended`},
		"@/sub\nended\n"+succeeded)

	// A shell loses a Ctrl-C that comes as it starts a program, so this waits for the program's own word.
	a.mentions("start_program", args{"wait": 0, "command": "exec cat"}, "running")
	a.mentions("type_to_program", args{"id": 1, "text": "x\n", "wait": 600, "until": "x\nx\n"}, "running")
	a.mentions("type_to_program", args{"id": 1, "text": "\x03", "wait": 600}, "ended with exit code 130")
}
