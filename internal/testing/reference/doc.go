// Package reference has only tests. They make docs/reference and
// schemas/abi.schema.json from the manifests, the command's help and package abi,
// and fail if the committed files differ. To write them afresh:
//
//	go test ./internal/testing/reference -update
package reference
