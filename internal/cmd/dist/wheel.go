package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/config"
	"github.com/paddock-run/paddock/internal/config/document"
)

const client = "clients/python"

// wheelTags are pip's names for the platforms. The binary is static, so any C library will do.
var wheelTags = map[string]string{
	"linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64", "darwin/amd64": "macosx_12_0_x86_64",
	"linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64", "darwin/arm64": "macosx_12_0_arm64",
}

// wheel returns one of the Python project in dir, which installs a binary among its scripts.
func wheel(dir, binary, tags string) (name string, content []byte, err error) {
	settings, err := config.File(filepath.Join(dir, "pyproject.toml"))
	if err != nil {
		return "", nil, err
	}
	project := settings.Node.Get("project")
	stem := project.Get("name").Text + "-" + project.Get("version").Text
	script, info := stem+".data/scripts/paddock", stem+".dist-info/"

	sources := map[string]string{script: binary, info + "licenses/LICENSE": "LICENSE"}
	modules, err := filepath.Glob(filepath.Join(dir, "src", "paddock", "*.*"))
	for _, module := range modules {
		sources["paddock/"+filepath.Base(module)] = module
	}
	about := "Wheel-Version: 1.0\nGenerator: paddock\nRoot-Is-Purelib: false\n"
	for tag := range strings.SplitSeq(tags, ".") {
		about += "Tag: py3-none-" + tag + "\n"
	}
	files := map[string][]byte{info + "METADATA": []byte(metadata(project)), info + "WHEEL": []byte(about)}
	for name, source := range sources {
		content, readErr := os.ReadFile(source)
		files[name], err = content, errors.Join(err, readErr)
	}
	record := []byte(info + "RECORD,,\n")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sum := sha256.Sum256(files[name])
		record = fmt.Appendf(record, "%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]),
			len(files[name]))
	}
	files[info+"RECORD"] = record
	content, zipErr := zipped(files, script)
	return stem + "-py3-none-" + tags + ".whl", content, errors.Join(err, zipErr)
}

func metadata(project *document.Node) string {
	text := fmt.Sprintf("Metadata-Version: 2.4\nName: %s\nVersion: %s\nSummary: %s\nLicense-Expression: %s\n"+
		"License-File: LICENSE\nRequires-Python: %s\n", project.Get("name").Text, project.Get("version").Text,
		project.Get("description").Text, project.Get("license").Text, project.Get("requires-python").Text)
	for _, needed := range project.Get("dependencies").Items {
		text += "Requires-Dist: " + needed.Text + "\n"
	}
	extras := project.Get("optional-dependencies")
	for i, extra := range extras.Keys {
		text += "Provides-Extra: " + extra + "\n"
		for _, needed := range extras.Items[i].Items {
			text += fmt.Sprintf("Requires-Dist: %s; extra == %q\n", needed.Text, extra)
		}
	}
	return text
}

func zipped(files map[string][]byte, executable string) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(0o644)
		if name == executable {
			header.SetMode(0o755)
		}
		file, err := w.CreateHeader(header)
		if err == nil {
			_, err = file.Write(files[name])
		}
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
