package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
	"github.com/paddock-run/paddock/abi/guest/dataset"
)

// maxScriptFile is the size above which a file is not taken for a script.
const maxScriptFile = 1 << 20

// takeFiles stores each file's content as GROUP.PATH, or its source on the host
// as from.GROUP.PATH, and reports whether there are any.
func takeFiles(ctx context.Context, r *dataset.Row, task *abi.Task, group string) bool {
	names := dataset.Under(r.Texts, group+".")
	if r.Has(group) || slices.Contains(names, "0") && strings.HasPrefix(r.Value(group), "[") {
		r.Problemf("%s must be a map from each path to its content, or to {\"from\": PATH}", group)
		return false
	}
	taken := map[string]bool{}
	for _, name := range names {
		field, clean := group+"."+name, path.Clean(name)
		switch {
		case clean == "." || clean == "/" || climbs(name) || strings.ContainsRune(name, 0):
			r.Problemf("%s: %.80q must name something under the workspace or the root, with no ..", group, name)
		case taken[clean]:
			r.Problemf("%s: %.80q is named twice", group, clean)
		case path.IsAbs(clean) && task.Needs == nil:
			task.Needs = []abi.Feature{abi.FeaturePrivateRoot}
		}
		taken[clean] = true
		if source := sourceOf(ctx, r, field); source == "" {
			task.Fields[group+"."+clean] = r.Texts[field]
		} else if digest, err := guest.DigestFile(ctx, source); r.Check(field, err) {
			task.Fields["from."+group+"."+clean], task.Digest = abi.Text(source), task.Digest+"-"+
				digest[:min(len(digest), 16)]
			if group == "verify_files" {
				task.Hidden = append(task.Hidden, source)
			}
		}
	}
	for _, name := range names {
		for dir := path.Dir(path.Clean(name)); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if _, ok := task.Fields[group+"."+dir]; ok {
				r.Problemf("%s: %.80q is a file, so %.80q cannot be inside it", group, dir, name)
			}
		}
	}
	return names != nil
}

// sourceOf returns the host path in a {"from": PATH}, or "" for a file's own content.
func sourceOf(ctx context.Context, r *dataset.Row, field string) string {
	if !r.IsNested(field) {
		return ""
	}
	var entry map[string]string
	if err := guest.ReadJSON(ctx, r.Texts[field], &entry); err != nil || len(entry) != 1 || entry["from"] == "" {
		r.Problemf("%s must be text, or {\"from\": PATH}", field)
		return ""
	}
	if from := entry["from"]; !path.IsAbs(from) && !climbs(from) && !strings.HasPrefix(from, "~/") {
		return path.Join(path.Dir(r.Path), from)
	}
	r.Problemf("%s: from must be a relative path with no .., beside the file of tasks", field)
	return ""
}

// install puts a group of files in the sandbox, its scripts with LF line endings.
// One that starts with #! is executable.
func install(ctx context.Context, fields map[string]abi.Data, group string) error {
	var files []abi.File
	for _, name := range dataset.Under(fields, "from."+group+".") {
		mended, err := copyIn(ctx, fields["from."+group+"."+name], name)
		if err != nil {
			return fmt.Errorf("install %s: %w", group, err)
		}
		files = append(files, mended...)
	}
	for _, name := range dataset.Under(fields, group+".") {
		file := abi.File{Path: name, Data: fields[group+"."+name]}
		if _, err := mend(ctx, &file); err != nil {
			return err
		}
		files = append(files, file)
	}
	if files == nil {
		return nil
	}
	if err := guest.Main.Upload(ctx, files...); err != nil {
		return fmt.Errorf("install %s: %w", group, err)
	}
	return nil
}

// copyIn copies a host file or directory to name, and returns the scripts in it that must be written again.
func copyIn(ctx context.Context, from abi.Data, name string) ([]abi.File, error) {
	source, err := guest.Read(ctx, from)
	if err != nil {
		return nil, err
	}
	if err := guest.Main.Copy(ctx, source, name); err != nil {
		return nil, err
	}
	info, err := guest.Stat(ctx, source)
	if err != nil {
		return nil, err
	}
	return mendTree(ctx, source, name, info)
}

func mendTree(ctx context.Context, source, name string, info abi.FileInfo) (mended []abi.File, err error) {
	mayRun := info.Mode&0o111 != 0 || path.Ext(name) == "" || namesScript(name)
	if info.Type == abi.TypeFile && mayRun && info.Size <= maxScriptFile {
		file := abi.File{Path: name, Mode: info.Mode}
		if file.Data, err = guest.ReadFile(ctx, source, maxScriptFile); err != nil {
			return nil, err
		}
		if changed, err := mend(ctx, &file); !changed {
			return nil, err
		}
		return []abi.File{file}, nil
	}
	if info.Type != abi.TypeDirectory || info.Name == ".git" {
		return nil, nil
	}
	entries, err := guest.ReadDir(ctx, source)
	for _, entry := range entries {
		files, err := mendTree(ctx, path.Join(source, entry.Name), path.Join(name, entry.Name), entry)
		if err != nil {
			return nil, err
		}
		mended = append(mended, files...)
	}
	return mended, err
}

func namesScript(name string) bool { return path.Ext(name) == ".sh" || path.Ext(name) == ".bash" }

// mend makes a file that is a script fit to run, and reports whether its content had to change.
func mend(ctx context.Context, file *abi.File) (changed bool, err error) {
	start, err := guest.Read(ctx, file.Data.Slice(0, 1024))
	hasShebang := strings.HasPrefix(withLF(start), "#!")
	if hasShebang && file.Mode == 0 {
		file.Mode = 0o755
	}
	// After a first line with LF, a CRLF is meant: an archive may follow the script.
	line, _, _ := strings.Cut(start, "\n")
	line += "\n"
	if withLF(line) == line || !hasShebang && !namesScript(file.Path) || file.Data.Len() > maxScriptFile {
		return false, err
	}
	text, err := guest.Read(ctx, file.Data)
	file.Data = abi.Text(withLF(text))
	return err == nil, err
}
