// Package testing holds nothing itself. The packages under it are fakes and fixtures. They may
// import any layer, and only tests may import them.
package testing
