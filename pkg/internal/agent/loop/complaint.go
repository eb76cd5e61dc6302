package loop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/agent/backend"
)

// complaint is an error's body. The APIs agree on its shape closely enough to share it.
type complaint struct {
	Message string
	Type    string
	// Code is a name at OpenAI, and an HTTP status at llama.cpp and OpenRouter.
	Code    any
	Details struct {
		ErrorCode string `json:"error_code"`
	}
	Error *complaint
}

// readComplaint keeps what fits the shape. Without a message there, the body is the message.
func readComplaint(body []byte) complaint {
	var c complaint
	_ = json.Unmarshal(body, &c)
	if c.Error != nil {
		c = *c.Error
	}
	c.Message = cmp.Or(c.Message, string(body))
	return c
}

// outOfQuota tells an empty account from a rate limit or a bad request, whose statuses it shares.
func (c complaint) outOfQuota() bool {
	return c.Code == "insufficient_quota" || c.Type == "insufficient_quota" || c.Type == "billing_error" ||
		strings.HasSuffix(c.Details.ErrorCode, "spend_limit_reached") ||
		strings.Contains(c.Message, "credit balance is too low") // Anthropic gives no other sign
}

// status returns the HTTP status that the complaint would have had before the stream began.
func (c complaint) status() int {
	if number, ok := c.Code.(float64); ok {
		return int(number)
	}
	code, _ := c.Code.(string)
	switch cmp.Or(code, c.Type) {
	case "rate_limit_error", "rate_limit_exceeded":
		return http.StatusTooManyRequests
	case "authentication_error", "permission_error", "invalid_api_key":
		return http.StatusUnauthorized
	case "invalid_request_error", "invalid_prompt", "context_length_exceeded":
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func (c complaint) failure(status int) *backend.Error {
	failure := backend.StatusError(status, c.Message)
	if c.outOfQuota() {
		failure.Reason, failure.Transient = heartbeat.ReasonQuota, false
	}
	return failure
}

func statusError(res *http.Response, body []byte) *backend.Error {
	failure := readComplaint(body).failure(res.StatusCode)
	failure.RetryAfter = retryAfter(res.Header.Get("Retry-After"))
	return failure
}

// StreamError returns the error that a provider reported, as JSON, in the middle of a stream.
func StreamError(event string) error {
	c := readComplaint([]byte(event))
	failure := c.failure(c.status())
	failure.Message = fmt.Sprintf("the provider gave up on its answer: %s", c.Message)
	return failure
}

// retryAfter reads seconds or a date. Anything else is no wait.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		const year = 365 * 24 * 60 * 60 // far below where a Duration overflows
		return time.Duration(min(seconds, year) * float64(time.Second))
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}
