package loop

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/agent/backend"
)

const (
	maxStreamBytes = 64 << 20
	maxErrorBytes  = 64 << 10
)

// line is the HTTP client of one conversation. It remembers how the latest
// request fared, which decides both what is charged and why a run failed.
type line struct {
	sent    atomic.Bool // set by the transport's goroutine
	refused bool
	failure *backend.Error
}

func (l *line) reset() {
	l.sent.Store(false)
	l.refused, l.failure = false, nil
}

// billable reports whether the provider may have worked on the request.
func (l *line) billable() bool { return l.sent.Load() && !l.refused }

// Do follows no redirect, which would take the key to another address.
func (l *line) Do(req *http.Request) (*http.Response, error) {
	ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{WroteHeaders: func() { l.sent.Store(true) }})
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	res, err := client.Do(req.WithContext(ctx))
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // without the address, whose query may hold a key
		}
		l.failure = backend.Transientf(heartbeat.ReasonProviderError, "no answer from %s: %v", req.URL.Host, err)
		return nil, l.failure
	}
	if res.StatusCode >= http.StatusMultipleChoices {
		defer res.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes)) // the status says enough without it
		l.refused, l.failure = true, statusError(res, body)
		return nil, l.failure
	}
	res.Body = http.MaxBytesReader(nil, res.Body, maxStreamBytes)
	return res, nil
}

// explain says why a reply did not reach its end. err is the API's, and may be nil.
func (l *line) explain(err error) *backend.Error {
	if l.failure != nil {
		return l.failure
	}
	if failure, ok := errors.AsType[*backend.Error](err); ok {
		return failure
	}
	switch {
	case err == nil:
		return backend.Transientf(heartbeat.ReasonStreamCut, "the provider's stream ended before the answer did")
	case !l.sent.Load():
		return backend.Errorf(heartbeat.ReasonProviderError, "the request could not be made: %v", err)
	}
	return backend.Transientf(heartbeat.ReasonStreamCut, "the provider's stream broke off: %v", err)
}
