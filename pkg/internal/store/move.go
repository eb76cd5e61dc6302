package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Move copies the SQLite database at dbPath into the empty PostgreSQL database
// at url, checks the copy, and returns the number of rows. The target gets all
// of them or none. No server may be using the file, which keeps its data.
func Move(ctx context.Context, dbPath, url string) (rows int64, err error) {
	if _, err := os.Stat(dbPath); err != nil {
		return 0, fmt.Errorf("there is no database to move: %w", err)
	}
	source, err := OpenSQLite(ctx, dbPath)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	snapshot, err := source.engine.(*sqlite).reads.BeginTx(ctx, nil)
	if err != nil {
		return 0, failing(err)
	}
	defer func() { _ = snapshot.Rollback() }() // it has only read

	target, err := connect(ctx, url)
	if err != nil {
		return 0, err
	}
	defer target.pool.Close()
	// Checked before the schema is made, so that somebody else's database is left as it is.
	if err := pgx.BeginFunc(ctx, target.pool, func(tx pgx.Tx) error { return checkEmpty(ctx, tx) }); err != nil {
		return 0, err
	}
	if err := target.migrate(ctx); err != nil {
		return 0, err
	}
	err = pgx.BeginFunc(ctx, target.pool, func(tx pgx.Tx) (err error) {
		rows, err = copyTables(Reader{ctx: ctx, q: &statements{on: snapshot}}, tx)
		return err
	})
	if err != nil {
		return 0, err
	}
	return rows, nil
}

// checkEmpty refuses a schema with data, or with tables that are not Systole's.
// It keeps other writers out of those that are, until tx is over.
func checkEmpty(ctx context.Context, tx pgx.Tx) error {
	rows, _ := tx.Query(ctx, `SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1`) // the rows hold the error
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return fmt.Errorf("list the target's tables: %w", err)
	}
	ours := slices.Contains(tables, versionTable) && slices.Contains(tables, "pulses")
	for _, table := range tables {
		if table == versionTable || ours && strings.HasPrefix(table, "river_") {
			continue
		}
		inUse := !ours
		if name := (pgx.Identifier{table}).Sanitize(); ours {
			if _, err = tx.Exec(ctx, `LOCK `+name+` IN EXCLUSIVE MODE`); err == nil {
				err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM `+name+`)`).Scan(&inUse)
			}
		}
		if err != nil {
			return fmt.Errorf("look into the target's table %s: %w", table, err)
		}
		if inUse {
			return fmt.Errorf("the target database is not empty: its table %q is in use; create a new database and move to that", table)
		}
	}
	return nil
}

// versionTable is where goose notes the migrations. Each database has its own.
const versionTable = "goose_db_version"

func copyTables(source Reader, tx pgx.Tx) (rows int64, err error) {
	if err := checkEmpty(source.ctx, tx); err != nil {
		return 0, err
	}
	tables, err := all(source, column[string], `
		SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> ? ORDER BY name`, versionTable)
	if err != nil {
		return 0, err
	}
	for _, table := range tables {
		n, err := copyTable(source, tx, table)
		if err != nil {
			return 0, fmt.Errorf("copy the table %s: %w; no data was moved", table, err)
		}
		rows += n
	}
	return rows, nil
}
