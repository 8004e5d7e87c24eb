package base

import "embed"

// Source holds the packages that the daemon in a sandbox is built with. They import only the
// standard library and abi.
//
//go:embed blob child wait
var Source embed.FS
