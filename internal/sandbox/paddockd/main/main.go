// Main is the daemon as a program of its own.
package main

import (
	"os"

	"github.com/paddock-run/paddock/internal/sandbox/paddockd"
)

func main() { os.Exit(paddockd.Main(os.Args)) }
