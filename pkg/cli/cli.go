// Package cli is the systole command.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/systole/systole/pkg/server"
)

type serveCmd struct {
	Listen      string `default:"127.0.0.1:7272"`
	DataDir     string
	Config      string
	Model       string
	NoAuth      bool
	DatabaseURL string
}

// Main runs the command that the process's arguments name, and returns its exit code.
func Main() int {
	var cmd struct {
		Serve serveCmd `cmd:""`
	}
	kong.Parse(&cmd, kong.DefaultEnvars("SYSTOLE"))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c := cmd.Serve
	s, err := server.New(ctx, server.Options{
		Listen: c.Listen, DataDir: c.DataDir, ConfigFile: c.Config, Model: c.Model, NoAuth: c.NoAuth,
		DatabaseURL: c.DatabaseURL, Token: os.Getenv("SYSTOLE_TOKEN"),
	})
	if err == nil {
		fmt.Println(s.LoginURL())
		err = s.Run(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "systole:", err)
		return 1
	}
	return 0
}
