package exchange

import (
	"net/http"

	"github.com/baton-serving/baton/internal/api/route"
	"github.com/baton-serving/baton/internal/request"
)

// A dialect is how a family of routes reports a failure and ends a stream.
type dialect struct {
	// errorBody is the reply to a request that has had none of its answer.
	errorBody func(*Exchange, *Error) any
	// errorEvent ends a stream. errorEventName is empty where events have no names.
	errorEvent     func(*Exchange, *Error) any
	errorEventName string
	// streamEnd follows the last event.
	streamEnd string
}

var dialects = map[route.Dialect]*dialect{
	route.OpenAI:    {errorBody: vllmError, errorEvent: vllmError, streamEnd: "data: [DONE]\n\n"},
	route.Responses: {errorBody: responsesError, errorEvent: responsesErrorEvent, errorEventName: "error"},
	route.Anthropic: {errorBody: anthropicError, errorEvent: anthropicError, errorEventName: "error"},
}

func vllmError(_ *Exchange, e *Error) any { return map[string]*Error{"error": e} }

func (e *Error) isBeyondContext() bool { return e.Param != nil && *e.Param == request.ContextParam }

// openAIError is OpenAI's own shape, in which the code is a word and not the status.
type openAIError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    *string `json:"code"`
}

func newOpenAIError(e *Error) openAIError {
	shaped := openAIError{Message: e.Message, Type: "invalid_request_error", Param: e.Param}
	switch {
	case e.isBeyondContext():
		shaped.Code = new("context_length_exceeded")
	case e.Code == http.StatusUnauthorized:
		shaped.Code = new("invalid_api_key")
	case e.Code == http.StatusTooManyRequests:
		shaped.Type, shaped.Code = "rate_limit_error", new("rate_limit_exceeded")
	case e.Code >= http.StatusInternalServerError:
		shaped.Type, shaped.Code = "server_error", new("server_error")
	}
	return shaped
}

func responsesError(_ *Exchange, e *Error) any {
	return map[string]openAIError{"error": newOpenAIError(e)}
}

// responsesErrorEvent has the error twice. OpenAI's types want it flat, and its SDKs raise only if it is nested.
func responsesErrorEvent(x *Exchange, e *Error) any {
	shaped := newOpenAIError(e)
	return map[string]any{
		"type": "error", "sequence_number": x.Events, "code": shaped.Code, "message": shaped.Message, "param": shaped.Param, "error": shaped,
	}
}

var anthropicErrorTypes = map[int]string{
	http.StatusUnauthorized:       "authentication_error",
	http.StatusForbidden:          "permission_error",
	http.StatusNotFound:           "not_found_error",
	http.StatusTooManyRequests:    "rate_limit_error",
	http.StatusServiceUnavailable: "overloaded_error",
	http.StatusGatewayTimeout:     "timeout_error",
}

func anthropicError(x *Exchange, e *Error) any {
	kind, message := anthropicErrorTypes[e.Code], e.Message
	switch {
	case kind != "":
	case e.Code >= http.StatusInternalServerError:
		kind = "api_error"
	default:
		kind = "invalid_request_error"
	}
	if e.isBeyondContext() {
		message = "prompt is too long: " + message // Anthropic's clients compact their history on these words.
	}
	shaped := map[string]any{"type": kind, "message": message}
	if e.Reason != "" {
		shaped["details"] = map[string]string{"error_code": e.Reason}
	}
	return map[string]any{"type": "error", "error": shaped, "request_id": x.ID.String()}
}
