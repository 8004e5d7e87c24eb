//go:build !wasip1

package abi

import "embed"

// Source holds this package and the guest kit, so that the host can build
// plugins with nothing but a Go toolchain. Which files it holds may change in any release.
//
//go:embed *.go guest
var Source embed.FS
