// Package base holds nothing itself. The packages under it are plumbing: bytes, secrets, files,
// connections, time and words. They know nothing of plugins or settings, and may import only
// abi and each other.
package base
