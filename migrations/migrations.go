// Package migrations embeds the schema, as goose migrations for each database.
// A released migration is never edited.
package migrations

import "embed"

// FS holds the folders "sqlite" and "postgres", which define the same tables.
//
//go:embed sqlite/*.sql postgres/*.sql
var FS embed.FS
