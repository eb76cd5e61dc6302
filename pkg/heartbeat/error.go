package heartbeat

import (
	"errors"
	"fmt"
)

// Code is the kind of a refused request.
type Code string

// The kinds of refusal. Each maps to one HTTP status.
const (
	CodeInvalid      Code = "invalid"      // 400
	CodeUnauthorized Code = "unauthorized" // 401
	CodeForbidden    Code = "forbidden"    // 403
	CodeNotFound     Code = "not-found"    // 404
	CodeConflict     Code = "conflict"     // 409
	CodeStale        Code = "stale"        // 412
	CodeTooLarge     Code = "too-large"    // 413
	CodeUnavailable  Code = "unavailable"  // 503
	CodeInternal     Code = "internal"     // 500
)

// Error is a refusal whose message is safe to show to the caller. It is also
// the body of every error reply.
type Error struct {
	Message string `json:"error"`
	Code    Code   `json:"code"`
	// Field is the request field at fault, if there is one.
	Field string `json:"field,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error] of the given kind.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalidf returns a [CodeInvalid] error whose message starts with the field's name.
func Invalidf(field, format string, args ...any) error {
	return &Error{Code: CodeInvalid, Field: field, Message: field + ": " + fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the [Error] in err's chain, [CodeInternal] if
// there is none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return CodeInternal
}
