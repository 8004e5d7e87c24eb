package tools

import (
	"context"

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
	file := fileAt(name)
	return reply{text: "Updated file " + name}, file.explain(file.store(ctx, box, content, ""))
}
