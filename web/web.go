// Package web holds the templates, styles and scripts of the pages.
package web

import "embed"

// Files has the folders "templates" and "static".
//
//go:embed templates static
var Files embed.FS
