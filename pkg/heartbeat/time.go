package heartbeat

import "time"

// Time is an instant that is written in UTC with three decimals, and as null
// when it is zero.
type Time struct{ time.Time }

const timeLayout = "2006-01-02T15:04:05.000Z"

// At wraps t.
func At(t time.Time) Time { return Time{t} }

// String formats t as the API does.
func (t Time) String() string { return t.UTC().Format(timeLayout) }

// MarshalJSON implements [encoding/json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) {
	if t.IsZero() {
		return []byte("null"), nil
	}
	return append(t.UTC().AppendFormat([]byte{'"'}, timeLayout), '"'), nil
}
