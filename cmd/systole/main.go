// Systole is a heartbeat scheduler for AI agents.
package main

import (
	"os"

	"github.com/systole/systole/pkg/cli"
)

func main() { os.Exit(cli.Main()) }
