// Package schemas holds the JSON Schemas of Paddock's formats.
package schemas

import "embed"

// FS holds each schema as NAME.schema.json.
//
//go:embed *.schema.json
var FS embed.FS

// Aliases is the one table of other programs' names for Paddock's things.
//
//go:embed aliases.json
var Aliases []byte
