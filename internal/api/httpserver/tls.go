package httpserver

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/jsonfile"
)

// renewalInterval is how stale the certificate of a new connection may be.
const renewalInterval = time.Second

// tlsConfig returns nil if the server is to speak plain HTTP.
func (e Exposure) tlsConfig(log *slog.Logger) (*tls.Config, error) {
	switch {
	case e.CertFile == "" && e.KeyFile == "":
		return nil, nil
	case e.KeyFile == "":
		return nil, errors.New("--ssl-certfile needs --ssl-keyfile; name the same file twice if it has both")
	case e.CertFile == "":
		return nil, errors.New("--ssl-keyfile needs --ssl-certfile")
	}
	first, err := e.loadCertificate()
	if err != nil {
		return nil, err
	}
	c := &certificate{files: e, current: first, log: log}
	c.renewals.Interval, c.warnings.Interval = renewalInterval, trust.WarningInterval
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}, nil
}

func (e Exposure) loadCertificate() (*tls.Certificate, error) {
	chain, err := os.ReadFile(e.CertFile)
	if err != nil {
		return nil, fmt.Errorf("--ssl-certfile: %w", err)
	}
	key, err := os.ReadFile(e.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--ssl-keyfile: %w", err)
	}
	pair, err := tls.X509KeyPair(jsonfile.UTF8(chain), jsonfile.UTF8(key))
	if err != nil {
		return nil, fmt.Errorf("--ssl-certfile and --ssl-keyfile must be a PEM certificate and its unencrypted key: %w", err)
	}
	return &pair, nil
}

// certificate follows its files as they are renewed.
type certificate struct {
	files              Exposure
	log                *slog.Logger
	renewals, warnings rate.Sometimes

	mu      sync.Mutex
	current *tls.Certificate
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewals.Do(c.renew)
	return c.current, nil
}

// renew tolerates bad files, since the two are not replaced at one instant.
func (c *certificate) renew() {
	renewed, err := c.files.loadCertificate()
	if err != nil {
		c.warnings.Do(func() { c.log.Warn("keeping the last good TLS certificate", "cause", err) })
		return
	}
	if !bytes.Equal(renewed.Certificate[0], c.current.Certificate[0]) {
		c.log.Info("the TLS certificate has been renewed")
	}
	c.current = renewed
}

// errorLog takes net/http's warnings, and thins out those that any client can cause.
type errorLog struct {
	log        *slog.Logger
	handshakes rate.Sometimes
}

func newErrorLog(to *slog.Logger) *log.Logger {
	return log.New(&errorLog{log: to, handshakes: rate.Sometimes{Interval: trust.WarningInterval}}, "", 0)
}

func (e *errorLog) Write(line []byte) (int, error) {
	warn := func() { e.log.Warn(string(bytes.TrimSpace(line))) }
	if bytes.Contains(line, []byte("TLS handshake error")) {
		e.handshakes.Do(warn)
	} else {
		warn()
	}
	return len(line), nil
}
