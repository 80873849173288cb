package openai

import (
	"cmp"
	"net/http"
	"time"

	"github.com/baton-serving/baton/internal/request"
)

// Refusal is a request that got an error status.
type Refusal struct {
	ID      request.ExternalID
	TraceID string
	Arrived time.Time
	Status  int
	// Cause has none of the client's text.
	Cause string
}

func (s *server) reportRefusal(x *exchange, err error) {
	if s.OnRefused == nil || x.replied || x.r.Context().Err() != nil || checkKey(s.APIKey, x.r) != nil {
		return
	}
	failure, traced := describe(err), request.Request{Traceparent: x.r.Header.Get("Traceparent")}
	// Only a client's mistakes quote it.
	cause := failure.Message
	if failure.Code < http.StatusInternalServerError {
		cause = cmp.Or(failure.outline, failure.Type)
	}
	s.OnRefused(Refusal{ID: x.id, TraceID: traced.TraceID(), Arrived: x.arrived, Status: failure.Code, Cause: cause})
}
