package httpserver

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

// issue writes a new certificate for loopback, and returns a client that trusts only that.
func issue(t *testing.T, files Exposure) *http.Client {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	if err := errors.Join(certErr, keyErr, os.WriteFile(files.CertFile, text, 0o600),
		os.WriteFile(files.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func tlsFiles(t *testing.T) Exposure {
	return Exposure{CertFile: filepath.Join(t.TempDir(), "cert.pem"), KeyFile: filepath.Join(t.TempDir(), "key.pem")}
}

func get(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestHTTPSFollowsItsCertificate(t *testing.T) {
	files := tlsFiles(t)
	first := issue(t, files)
	listener, address, err := Listen(t.Context(), "--port", "127.0.0.1", 0)
	if err != nil {
		t.Fatal(err)
	}
	served, url := make(chan error), "https://"+address.String()
	go func() { served <- Serve(t.Context(), listener, answer, files, quiet) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	if err := get(first, url); err != nil {
		t.Fatal(err)
	}
	_ = os.Truncate(files.KeyFile, 0)
	time.Sleep(renewalInterval)
	if err := get(first, url); err != nil {
		t.Fatalf("in mid-renewal: %v", err)
	}
	second := issue(t, files)
	for deadline := time.Now().Add(patience); get(second, url) != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the new certificate was not taken up")
		}
	}
}

func TestAMistakeInExposureNamesItsFlag(t *testing.T) {
	good, other := tlsFiles(t), tlsFiles(t)
	issue(t, good)
	issue(t, other)
	for want, exposure := range map[string]Exposure{
		"--ssl-certfile needs --ssl-keyfile": {CertFile: good.CertFile},
		"--ssl-keyfile needs --ssl-certfile": {KeyFile: good.KeyFile},
		"--ssl-keyfile: open":                {CertFile: good.CertFile, KeyFile: good.KeyFile + ".absent"},
		"does not match":                     {CertFile: good.CertFile, KeyFile: other.KeyFile},
		`--allowed-origins: "example.com"`:   {AllowedOrigins: []string{"example.com"}},
		`"https://example.com/chat" is`:      {AllowedOrigins: []string{"https://example.com/chat"}},
		`"https://*.example.com" is`:         {AllowedOrigins: []string{"https://*.example.com"}},
		"not a JSON list":                    {AllowedOrigins: []string{"[*]"}},
	} {
		for _, err := range []error{exposure.Check(), Serve(t.Context(), nil, answer, exposure, quiet)} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestExemplarsReachAScraperThatAsks(t *testing.T) {
	registry, histogram := prometheus.NewRegistry(), prometheus.NewHistogram(prometheus.HistogramOpts{Name: "wait_seconds"})
	registry.MustRegister(histogram)
	histogram.(prometheus.ExemplarObserver).ObserveWithExemplar(1, prometheus.Labels{"id": "that-request"})
	for accept, want := range map[string]bool{
		"*/*": false, "application/openmetrics-text;version=1.0.0": true,
		"application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited": true,
	} {
		r, w := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
		r.Header.Set("Accept", accept)
		if NewMux(Config{Metrics: registry}).ServeHTTP(w, r); strings.Contains(w.Body.String(), "that-request") != want {
			t.Errorf("%s gave %q", accept, w.Body)
		}
	}
}
