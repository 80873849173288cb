package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

const (
	flushTimeout = 2 * time.Second
	// warningInterval keeps a collector that is down from filling the log.
	warningInterval = 30 * time.Second
	httpPath        = "/v1/traces"
)

// Tracer makes spans. Exporting never holds a request up: spans that do not fit the queue are dropped.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// Open returns a tracer that exports to endpoint, or where OpenTelemetry's
// variables say, or else nowhere. The caller closes it.
func Open(ctx context.Context, endpoint, service, version string, log *slog.Logger) (*Tracer, error) {
	exporter, err := newExporter(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	// With no exporter, pass on the caller's choice, which a worker may act on, and start no sampled trace.
	options := []sdk.TracerProviderOption{sdk.WithSampler(sdk.ParentBased(sdk.NeverSample()))}
	if exporter != nil {
		described, err := resource.New(ctx, resource.WithHost(), resource.WithProcessPID(),
			resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version)),
			resource.WithFromEnv())
		if err != nil {
			return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
		}
		options = []sdk.TracerProviderOption{sdk.WithBatcher(exporter), sdk.WithResource(described)}
		warnings := &rate.Sometimes{Interval: warningInterval}
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
			warnings.Do(func() { log.Warn("spans were not exported", "cause", err) })
		}))
	}
	provider := sdk.NewTracerProvider(options...)
	return &Tracer{provider, provider.Tracer("baton")}, nil
}

// Close sends what it can of the spans that are left.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}

// newExporter speaks gRPC, as vLLM does, unless a variable or the URL says HTTP.
func newExporter(ctx context.Context, named string) (sdk.SpanExporter, error) {
	endpoint := cmp.Or(named, os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	if endpoint == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	where, err := url.Parse(strings.Replace(endpoint, "grpc://", "http://", 1))
	if err != nil || (where.Scheme != "http" && where.Scheme != "https") || where.Host == "" {
		return nil, fmt.Errorf("--otlp-traces-endpoint must be a URL such as http://collector:4317, got %q", endpoint)
	}
	likely := "grpc"
	if where.Port() == "4318" || strings.HasSuffix(where.Path, httpPath) {
		likely = "http/protobuf"
	}
	switch protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), likely); {
	case protocol == "grpc":
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(where.String()))
	case protocol != "http/protobuf":
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf, got %q", protocol)
	case named == "":
		return otlptracehttp.New(ctx) // it knows which variable is a base URL
	}
	where.Path = cmp.Or(strings.TrimSuffix(where.Path, "/"), httpPath)
	return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(where.String()))
}
