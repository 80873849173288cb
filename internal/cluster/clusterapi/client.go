package clusterapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Client calls one server.
type Client struct {
	URL, key string
	http     *http.Client
}

// NewClient returns a client of the server at url, which sends key, if any, as its bearer token.
// It ignores HTTP_PROXY, as the servers are this host's or its cluster's.
func NewClient(url, key string) Client {
	return Client{url, key, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

// At returns a client, with no key, of a server that is set up like c's.
func (c Client) At(address string) Client {
	scheme, _, _ := strings.Cut(c.URL, "://")
	return Client{URL: scheme + "://" + address, http: c.http}
}

// HasKey reports whether the client sends a key.
func (c Client) HasKey() bool { return c.key != "" }

// Pinned returns a client that accepts only one certificate, whatever names are in it.
func (c Client) Pinned(certificate []byte) Client {
	c.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, certificate) {
				return errors.New("the server does not have the certificate that it was given")
			}
			return nil
		},
	}}}
	return c
}

// Dialable turns an address that stands for every interface into loopback.
func Dialable(address string) string {
	if bound, err := netip.ParseAddrPort(address); err == nil && bound.Addr().IsUnspecified() {
		return "127.0.0.1:" + strconv.Itoa(int(bound.Port()))
	}
	return address
}

// Do sends a request. Any status but 200 is an error that quotes the reply.
func (c Client) Do(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, body)
	if err != nil {
		return nil, err
	}
	if c.key != "" {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	reply, err := c.http.Do(req)
	if err != nil || reply.StatusCode == http.StatusOK {
		return reply, err
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10))
	var refusal struct{ Error struct{ Message string } }
	if json.Unmarshal(text, &refusal) == nil && refusal.Error.Message != "" {
		text = []byte(refusal.Error.Message)
	}
	return nil, fmt.Errorf("%s%s answered %s: %s", c.URL, path, reply.Status, strings.TrimSpace(string(text)))
}

// Call gets path, or posts payload to it unless that is nil, and reads the JSON answer.
func (c Client) Call(ctx context.Context, path string, payload, answer any) error {
	method, body := http.MethodGet, []byte(nil)
	if payload != nil {
		var err error
		if body, err = json.Marshal(payload); err != nil {
			return err
		}
		method = http.MethodPost
	}
	reply, err := c.Do(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if err := json.NewDecoder(reply.Body).Decode(answer); err != nil {
		return fmt.Errorf("%s%s: %w", c.URL, path, err)
	}
	return nil
}

// ReadyWorkers asks a proxy for the workers that it gives work to.
func (c Client) ReadyWorkers(ctx context.Context) ([]Worker, error) {
	var cluster Cluster
	if err := c.Call(ctx, ClusterPath, nil, &cluster); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(cluster.Workers, func(w Worker) bool { return w.State != Ready }), nil
}

// Series is a reading of /metrics, keyed by name and labels, as in `name{a="1", b="2"}`.
type Series map[string]float64

// Metrics reads /metrics.
func (c Client) Metrics(ctx context.Context) (Series, error) {
	reply, err := c.Do(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	if err != nil {
		return nil, fmt.Errorf("%s/metrics: %w", c.URL, err)
	}
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	series := Series{}
	for _, sample := range samples {
		series[sample.Metric.String()] = float64(sample.Value)
	}
	return series, err
}

// Sum adds up the series called name that have all of labels, each written as
// in `state="held"`.
func (s Series) Sum(name string, labels ...string) float64 {
	sum := 0.0
	for key, value := range s {
		keyName, keyLabels, _ := strings.Cut(key, "{")
		if keyName == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(keyLabels, label) }) {
			sum += value
		}
	}
	return sum
}
