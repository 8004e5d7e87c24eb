//go:build !prebuilt

package plugins

import "embed"

//go:embed environment benchmark harness analyzer internal
var files embed.FS
