// Package tracing owns Baton's OpenTelemetry spans. A span's place in a trace
// travels as a W3C traceparent string, so the engine and the request types
// need know nothing of OpenTelemetry. Every request has a trace id, for logs
// and exemplars, even when no span is exported.
package tracing

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/baton-serving/baton/internal/api/route"
)

const header = "traceparent"

// Span is one timed piece of work. It is safe for concurrent use.
type Span struct {
	tracer *Tracer
	span   trace.Span
}

// Start opens a span under traceparent, or a new trace if that is empty or malformed.
func (t *Tracer) Start(traceparent, name string, at time.Time) Span {
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{header: traceparent})
	return t.start(parent, name, trace.WithTimestamp(at), trace.WithSpanKind(trace.SpanKindServer))
}

func (t *Tracer) start(parent context.Context, name string, options ...trace.SpanStartOption) Span {
	_, span := t.tracer.Start(parent, name, options...)
	return Span{t, span}
}

// Child opens a span under s.
func (s Span) Child(name string, at time.Time) Span {
	return s.tracer.start(trace.ContextWithSpan(context.Background(), s.span), name, trace.WithTimestamp(at))
}

// Traceparent names s as the parent of spans elsewhere.
func (s Span) Traceparent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), s.span), carrier)
	return carrier[header]
}

// Recording reports whether the span will be exported.
func (s Span) Recording() bool { return s.span.IsRecording() }

// Set adds a text attribute, unless it is empty.
func (s Span) Set(key, value string) Span {
	if value != "" {
		s.span.SetAttributes(attribute.String(key, value))
	}
	return s
}

// Count adds a numeric attribute.
func (s Span) Count(key string, value int) Span {
	s.span.SetAttributes(attribute.Int(key, value))
	return s
}

// IDs adds those of a request's three ids that are known.
func (s Span) IDs(external, request, transfer string) Span {
	return s.Set("baton.id", external).Set("baton.request_id", request).Set("baton.transfer_id", transfer)
}

// End closes the span, as failed if failure is not nil.
func (s Span) End(at time.Time, failure error) {
	if failure != nil {
		s.span.SetStatus(codes.Error, failure.Error())
	}
	s.span.End(trace.WithTimestamp(at))
}

// Handler gives each API call a span, and puts that in the call's traceparent header.
func (t *Tracer) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !route.Generates(r) {
			next.ServeHTTP(w, r)
			return
		}
		span := t.Start(r.Header.Get(header), r.Method+" "+r.URL.Path, time.Now())
		r.Header.Set(header, span.Traceparent())
		next.ServeHTTP(w, r)
		span.IDs(w.Header().Get("X-Request-Id"), "", "").End(time.Now(), nil)
	})
}
