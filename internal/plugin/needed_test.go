package plugin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestAPluginIsBuiltFromOnlyWhatItImports(t *testing.T) {
	imports := func(pkg string) []byte { return fmt.Appendf(nil, "import %q", ModulePath+"/"+pkg) }
	all := Sources{
		"go.mod": nil, "abi/a.go": nil, "abi/guest/a.go": imports("abi"),
		"abi/guest/python/a.go": imports("abi/guest"), "abi/guest/python/driver/a.py": nil,
		"plugins/plain/main.go": imports("abi/guest"), "plugins/plain/sh/a.sh": nil,
		"plugins/code/main.go": imports("abi/guest/python"),
	}
	for pkg, want := range map[string]string{
		"plugins/plain": "abi/a.go abi/guest/a.go go.mod plugins/plain/main.go plugins/plain/sh/a.sh",
		"plugins/code": "abi/a.go abi/guest/a.go abi/guest/python/a.go abi/guest/python/driver/a.py go.mod " +
			"plugins/code/main.go",
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(all.Needed(pkg))), " "); got != want {
			t.Errorf("%s needs %s, want %s", pkg, got, want)
		}
	}
}
