package eval

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/archive"
	"github.com/paddock-run/paddock/internal/plugin"
)

// identify adds a plugin and its settings to a run's identity.
func identify(identity map[string]json.RawMessage, c plugin.Configured) error {
	kind := string(c.Kind)
	identity[kind], identity[kind+".results_version"] = fmt.Appendf(nil, "%q", c.ID), fmt.Append(nil, c.ResultsVersion)
	for name, value := range c.Settings.Identity() {
		var path string
		if c.Settings.Schema.Property(name).IsContent() && json.Unmarshal(value, &path) == nil && path != "" {
			digest, err := digestOf(path)
			if err != nil {
				return c.Settings.Explain([]abi.Problem{{Field: name, Message: err.Error()}})
			}
			value = fmt.Appendf(nil, `"sha256:%s"`, digest)
		}
		identity[kind+".params."+name] = value
	}
	return nil
}

// digestOf covers a file's content, or a directory's names, contents and execute bits.
func digestOf(path string) (string, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", err
	case info.IsDir():
		return archive.Digest(os.DirFS(path), ".")
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is neither a regular file nor a directory", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}
