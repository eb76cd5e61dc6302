package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"
)

// querier runs a query whose placeholders are written "?".
type querier interface {
	query(ctx context.Context, query string, args []any) (cursor, error)
}

// cursor walks the rows of a query.
type cursor interface {
	Next() bool
	Scan(into ...any) error
	Err() error
	Close() error
}

// Reader reads, inside a transaction or outside. It is good for one operation.
type Reader struct {
	ctx context.Context
	q   querier
}

// all returns every row of a query. columns says where a row's columns go.
func all[T any](r Reader, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := r.q.query(r.ctx, query, args)
	if err != nil {
		return nil, failing(err)
	}
	defer rows.Close()
	items := []T{}
	for rows.Next() {
		var zero T
		items = append(items, zero)
		if err := rows.Scan(columns(&items[len(items)-1])...); err != nil {
			return nil, fmt.Errorf("read a row: %w", err)
		}
	}
	return items, failing(rows.Err())
}

// one returns the first row of a query, and whether there is one.
func one[T any](r Reader, columns func(*T) []any, query string, args ...any) (item T, found bool, err error) {
	items, err := all(r, columns, query, args...)
	if err != nil || len(items) == 0 {
		return item, false, err
	}
	return items[0], true, nil
}

// column serves [all] and [one] for a row of one column.
func column[T any](v *T) []any { return []any{v} }

func timeColumn(t *time.Time) []any { return []any{fromMillis(t)} }

// Page selects a part of a list.
type Page struct {
	// Cursor is where the previous part ended. Empty starts at the top.
	Cursor string
	Limit  int
}

// before returns the bound for a list that runs from the newest id down.
func (p Page) before() string {
	if p.Cursor == "" {
		return "~" // after every id
	}
	return p.Cursor
}

// paged takes the rows of a query that asked for one more than the limit, and
// returns the page and the cursor of the next, which is empty at the end.
func paged[T any](items []T, p Page, cursor func(T) string) ([]T, string) {
	if len(items) <= p.Limit {
		return items, ""
	}
	return items[:p.Limit], cursor(items[p.Limit-1])
}

// millis is how a time is stored. The zero time is NULL.
func millis(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UnixMilli()
}

type millisScanner time.Time

func fromMillis(t *time.Time) sql.Scanner { return (*millisScanner)(t) }

func (m *millisScanner) Scan(src any) error {
	switch ms := src.(type) {
	case nil:
		*m = millisScanner{}
	case int64:
		*m = millisScanner(time.UnixMilli(ms).UTC())
	default:
		return fmt.Errorf("a time is stored as %T", src)
	}
	return nil
}

// toJSON encodes one of the store's own documents, all of which can be encoded.
func toJSON(v any) string {
	doc, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Errorf("encode %T: %w", v, err))
	}
	return string(doc)
}

type jsonScanner struct{ into any }

func fromJSON(into any) sql.Scanner { return jsonScanner{into} }

func (j jsonScanner) Scan(src any) error {
	doc, ok := src.(string)
	if !ok {
		return fmt.Errorf("a document is stored as %T", src)
	}
	return json.Unmarshal([]byte(doc), j.into)
}
