// Package strict reads JSON request bodies. Unlike encoding/json it refuses
// unknown keys, other spellings and stray nulls, and names the field at fault.
package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/text"
)

// Decode sets the fields of the struct that into points to from a JSON object.
// Absent keys keep their values, and no body at all is an empty object. Null is
// for pointers, and for fields tagged nullable.
//
// An inner object merges into the value that is there, unless fresh holds a
// value of its type: then it starts from that. Nothing that the struct pointed
// to is changed, so it may be a shallow copy.
func Decode(body []byte, into any, fresh ...any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	var raw json.RawMessage
	if err := json.Unmarshal(body, &raw); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
		}
		return heartbeat.Errorf(heartbeat.CodeInvalid, "the body is not valid JSON: %v", err)
	}
	if raw[0] != '{' {
		return heartbeat.Errorf(heartbeat.CodeInvalid, "the body must be a JSON object")
	}
	return decoder{fresh}.object("", raw, reflect.ValueOf(into).Elem())
}

type decoder struct{ fresh []any }

func (d decoder) object(prefix string, raw json.RawMessage, into reflect.Value) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(raw, &members); err != nil {
		return heartbeat.Invalidf(strings.TrimSuffix(prefix, "."), "must be an object")
	}
	fields := map[string]reflect.StructField{}
	for _, f := range reflect.VisibleFields(into.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		f, known := fields[key]
		if !known {
			return heartbeat.Invalidf(prefix+text.Line(key, 100), "unknown key; use one of: %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if err := d.value(prefix+key, members[key], into.FieldByIndex(f.Index), f.Tag.Get("nullable") != ""); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) value(path string, raw json.RawMessage, into reflect.Value, nullable bool) error {
	if string(raw) == "null" {
		if !nullable && into.Kind() != reflect.Pointer {
			return heartbeat.Invalidf(path, "must be %s, not null", describe(into.Type()))
		}
		into.SetZero()
		return nil
	}
	mismatch := func() error { return heartbeat.Invalidf(path, "must be %s", describe(into.Type())) }
	switch into.Kind() {
	case reflect.Pointer:
		target := reflect.New(into.Type().Elem())
		if i := slices.IndexFunc(d.fresh, func(v any) bool { return reflect.TypeOf(v) == target.Elem().Type() }); i >= 0 {
			target.Elem().Set(reflect.ValueOf(d.fresh[i]))
		} else if !into.IsNil() {
			target.Elem().Set(into.Elem())
		}
		into.Set(target)
		return d.value(path, raw, target.Elem(), false)
	case reflect.Struct:
		return d.object(path+".", raw, into)
	case reflect.Slice:
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return mismatch()
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			if err := d.value(path, item, into.Index(i), false); err != nil {
				return heartbeat.Invalidf(path, "must be %s; item %d is not", describe(into.Type()), i+1)
			}
		}
	case reflect.Int, reflect.Int64:
		// Many languages write a whole number as 5.0 or 5e6.
		var n float64
		if json.Unmarshal(raw, &n) != nil || n != math.Trunc(n) || math.Abs(n) > 1<<53 {
			return mismatch()
		}
		into.SetInt(int64(n))
	default:
		into.SetZero()
		if json.Unmarshal(raw, into.Addr().Interface()) != nil {
			return mismatch()
		}
		if into.Kind() == reflect.String && strings.ContainsRune(into.String(), 0) {
			return heartbeat.Invalidf(path, "must not contain a NUL character")
		}
	}
	return nil
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list in which each item is " + describe(t.Elem())
	}
	return "an object"
}
