package tools

import (
	"context"
	"path"
	"strconv"

	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// maxFile is the largest file that is written or edited.
const maxFile = 64 << 20

var filePathParam = param{
	name: "file_path", kind: filePath, description: "The file: an absolute path, or one relative to the workspace.",
}

var writeTool = tool{
	name: "write_file",
	description: "Write a text file, replacing it if it exists and making its directories if they do not. " +
		"To change part of a file, use edit_file.",
	params: []param{filePathParam, {name: "content", description: "The whole content of the file."}},
	run:    writeFile,
}

// checksum defines a function that prints the version of the file $1. Busybox
// may lack the one program and macOS the other.
const checksum = `t=; trap 'exit 1' HUP INT TERM; version() { { cksum || md5sum; } <"$1" 2>/dev/null; }; `

// storeScript writes stdin, of $3 bytes, to $1 in the directory $2. If $4 is not
// empty and the file's version is another, it only prints "changed". The content
// arrives in full before the file is touched, and is then written in place,
// which keeps the file's owner, mode and links.
const storeScript = checksum + `[ -f "$1" ] || [ ! -e "$1" ] || exit 75; [ -w "$1" ] || [ ! -e "$1" ] || exit 73; ` +
	`t=$(mktemp) || exit; trap 'rm -f "$t"' EXIT; cat >"$t" || exit; ` +
	`[ $(wc -c <"$t") -eq $3 ] || { echo 'the content arrived incomplete' >&2; exit 1; }; ` +
	`[ -d "$2" ] || mkdir -p "$2" || exit; [ -e "$1" ] || [ -w "$2" ] || exit 73; ` + takeTurn +
	`[ -z "$4" ] || [ "$4" = "$(version "$1")" ] || { echo changed; exit; }; trap '' HUP INT TERM; cat "$t" >"$1"`

// store writes a file, unless a version is given and the file no longer has it.
func store(ctx context.Context, box *sandbox.Box, name, content, version string) (stored bool, err error) {
	p, err := fileCommand{
		noun: "File", path: name, shell: storeScript,
		args:  []string{path.Dir(name), strconv.Itoa(len(content)), version},
		stdin: blob.FromString(content), maxBytes: 64,
	}.run(ctx, box)
	return err == nil && p.out == "", err
}

func writeFile(ctx context.Context, box *sandbox.Box, args arguments) (reply, error) {
	name, content := box.Abs(args.text("file_path")), args.text("content")
	if len(content) > maxFile {
		return reply{}, mistakef("the content is larger than %d MiB", maxFile>>20)
	}
	unlock, err := lock(ctx, box, writing)
	if err != nil {
		return reply{}, err
	}
	defer unlock()
	_, err = store(ctx, box, name, content, "")
	return reply{text: "Updated file " + name}, err
}
