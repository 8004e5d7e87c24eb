//go:build !linux

package execd

import "errors"

// Start fails: sandboxes need Linux namespaces.
func Start(Config) (*Process, error) {
	return nil, errors.New("sandboxes need Linux namespaces")
}
