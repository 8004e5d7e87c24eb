package paddockd

import "embed"

// Source holds this package, so that the host can build the daemon with nothing but a Go toolchain.
//
//go:embed *.go mux main
var Source embed.FS
