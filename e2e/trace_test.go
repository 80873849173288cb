package e2e

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const callerSpan = "00f067aa0ba902b7"

// collector receives OTLP by both of its protocols.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	byGRPC, byHTTP string

	mu    sync.Mutex
	spans []*spans.Span
}

func startCollector(t *testing.T) *collector {
	listener, port := listen(t, "127.0.0.1:0")
	c, server := &collector{byGRPC: "http://127.0.0.1:" + port}, grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export otlp.ExportTraceServiceRequest
		if data, err := io.ReadAll(r.Body); err == nil && r.URL.Path == "/v1/traces" && proto.Unmarshal(data, &export) == nil {
			_, _ = c.Export(r.Context(), &export)
		}
	}))
	c.byHTTP = web.URL + "/v1/traces"
	t.Cleanup(func() { server.Stop(); web.Close() })
	return c
}

func (c *collector) Export(_ context.Context, export *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range export.GetResourceSpans() {
		for _, scope := range process.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

// paths names each span of a trace by its ancestors, and collects the attributes.
func (c *collector) paths(trace string) (paths, attributes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byID := map[string]*spans.Span{}
	for _, span := range c.spans {
		if hex.EncodeToString(span.GetTraceId()) == trace {
			byID[hex.EncodeToString(span.GetSpanId())] = span
		}
	}
	var pathTo func(id string) string
	pathTo = func(id string) string {
		if span := byID[id]; span != nil {
			failed := map[bool]string{true: "!"}[span.GetStatus().GetCode() == spans.Status_STATUS_CODE_ERROR]
			return pathTo(hex.EncodeToString(span.GetParentSpanId())) + "/" + span.GetName() + failed
		}
		return id
	}
	for id, span := range byID {
		paths = append(paths, strings.TrimPrefix(pathTo(id), callerSpan+"/POST /v1/completions"))
		for _, attribute := range span.GetAttributes() {
			value := attribute.GetValue()
			attributes = append(attributes, attribute.GetKey()+"="+cmp.Or(value.GetStringValue(), fmt.Sprint(value.GetIntValue())))
		}
	}
	slices.Sort(paths)
	return paths, attributes
}

// await waits until a trace has just the spans in want, below the proxy's for the HTTP call.
func (c *collector) await(t *testing.T, trace string, want ...string) (attributes []string) {
	t.Helper()
	want = slices.Sorted(slices.Values(append(want, "", "/request")))
	eventually(t, func() error {
		var got []string
		if got, attributes = c.paths(trace); !slices.Equal(got, want) {
			return fmt.Errorf("the trace has the spans\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		return nil
	})
	return attributes
}

// withChildren lists the path of a span and those of its children.
func withChildren(parent string, children ...string) []string {
	paths := []string{parent}
	for _, child := range children {
		paths = append(paths, parent+"/"+child)
	}
	return paths
}

func TestOneRequestCanBeFollowedEverywhere(t *testing.T) {
	t.Parallel()
	const plain, failedOver, unsampled = "11111111111111111111111111111111", "22222222222222222222222222222222", "33333333333333333333333333333333"
	traces, tracing := startCollector(t), setup{}.withEnv("OTEL_BSP_SCHEDULE_DELAY=20").withFlags("--log-format", "json")
	c := startCluster(t, tracing.withFlags("--otlp-traces-endpoint", traces.byHTTP), tracing.holdable().withEnv("OTEL_EXPORTER_OTLP_ENDPOINT="+traces.byGRPC),
		"--otlp-traces-endpoint", traces.byGRPC, "--log-format", "json")

	c.proxy.mustPost(completion(3, 40, 5), "Traceparent", "00-"+unsampled+"-"+callerSpan+"-00")
	c.proxy.mustPost(completion(2, 100, 5), "Traceparent", "00-"+plain+"-"+callerSpan+"-01", "X-Request-Id", "mine")
	attributes := traces.await(t, plain, slices.Concat([]string{"/request/attempt"},
		withChildren("/request/attempt/prefill leg", "queue", "prefill", "transfer"),
		withChildren("/request/attempt/decode leg", "queue", "transfer", "decode"))...)
	var recent clusterapi.Recent
	if err := c.proxy.api().Call(t.Context(), clusterapi.RecentPath+"?id="+plain, nil, &recent); err != nil || len(recent.Requests) != 1 {
		t.Fatalf("the trace id finds %+v (%v)", recent, err)
	}
	ids := recent.Requests[0].Attempts[0]
	for _, want := range []string{"id=mine", "transfer_id=" + ids.TransferID, "request_id=" + ids.PrefillRequestID, "request_id=" + ids.DecodeRequestID} {
		if !slices.Contains(attributes, "baton."+want) {
			t.Errorf("no span has baton.%s", want)
		}
	}
	if paths, _ := traces.paths(unsampled); len(paths) > 0 {
		t.Errorf("a trace that its caller does not sample has the spans %q", paths)
	}

	for _, p := range []*process{c.proxy, c.prefill, c.decode} {
		p.awaitLog(`"msg":"request finished"`, `"id":"mine"`, `"trace_id":"`+plain, ids.TransferID)
		if closing := p.grep("request finished", plain); len(closing) != 1 || slices.ContainsFunc(p.grep(""), func(line string) bool { return !json.Valid([]byte(line)) }) {
			t.Errorf("%s has %d closing lines, or a line that is not JSON", p.Name, len(closing))
		}
		if _, exposition := p.get("/metrics", "Accept", "application/openmetrics-text"); !strings.Contains(exposition, `# {trace_id="`+plain) || strings.Contains(exposition, "mine") {
			t.Errorf("%s has no exemplar with the trace id, or shows the client's id", p.Name)
		}
	}

	c.decode.hold()
	running := c.proxy.openHeld(longStream, "Traceparent", "00-"+failedOver+"-"+callerSpan+"-01")
	c.prefill.awaitTransfers(3, "ok") // or decode may die with its ack unsent
	c.decode.kill()
	if err := running.finish().failure(); err != nil {
		t.Fatal(err)
	}
	traces.await(t, failedOver, slices.Concat([]string{"/request/attempt!", "/request/attempt"},
		withChildren("/request/attempt!/prefill leg", "queue", "prefill", "transfer"),
		withChildren("/request/attempt/whole request", "queue", "prefill", "decode"))...)
}
