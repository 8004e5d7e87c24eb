//go:build prebuilt

package plugins

import "embed"

// A release also has each plugin ready made, as prebuilt/KIND/ID.wasm, and the daemon beside them.
//
//go:embed environment benchmark harness analyzer internal prebuilt
var files embed.FS
