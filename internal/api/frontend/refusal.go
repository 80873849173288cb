package frontend

import (
	"cmp"
	"net/http"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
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

func (s *server) reportRefusal(x *exchange.Exchange, err error) {
	// A request may have been refused before its key was looked at.
	admitted, keyErr := s.Keys.Admit(x.Request)
	if s.OnRefused == nil || x.Replied() || x.Request.Context().Err() != nil || keyErr != nil {
		return
	}
	failure, traced := exchange.Describe(err), request.Request{Traceparent: x.Request.Header.Get("Traceparent")}
	// Only a client's mistakes quote it.
	cause := failure.Message
	if failure.Code < http.StatusInternalServerError {
		cause = cmp.Or(failure.Outline, failure.Type)
	}
	s.OnRefused(admitted.Context(), Refusal{ID: x.ID, TraceID: traced.TraceID(), Arrived: x.Arrived, Status: failure.Code, Cause: cause})
}
