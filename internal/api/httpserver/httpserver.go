// Package httpserver owns what the HTTP servers of proxy and workers have in
// common: the listener, its deadlines and limits, TLS, the root path, the guards
// on origins and admin calls, and the routes for operators.
package httpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/frontend"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	headerTimeout = 30 * time.Second
	// readTimeout ends a body that no route reads. It stops counting at the body's end.
	readTimeout = 2 * time.Minute
	idleTimeout = 5 * time.Minute
	// closeTimeout lets requests that shutdown has failed write their errors.
	closeTimeout = 2 * time.Second
	// maxHeaderBytes is kept for each connection, so it is not much more than real headers take.
	maxHeaderBytes = 64 << 10
)

// Listen binds a TCP port on host; port 0 picks a free one. Errors name flag.
func Listen(ctx context.Context, flag, host string, port int) (net.Listener, netip.AddrPort, error) {
	if port < 0 || port > 65535 {
		return nil, netip.AddrPort{}, fmt.Errorf("%s must be from 0 to 65535, got %d", flag, port)
	}
	ip, err := trust.Lookup(ctx, host)
	if err != nil {
		return nil, netip.AddrPort{}, fmt.Errorf("--host: %w", err)
	}
	address := netip.AddrPortFrom(ip, uint16(port))
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		if cause, ok := errors.AsType[*os.SyscallError](err); ok {
			err = cause.Err
		}
		return nil, netip.AddrPort{}, fmt.Errorf("%s: cannot listen on %s: %w", flag, address, err)
	}
	return listener, netip.AddrPortFrom(ip, listener.Addr().(*net.TCPAddr).AddrPort().Port()), nil
}

// Config describes a server.
type Config struct {
	API     frontend.Config
	Version string
	// Ready returns why the server cannot serve, or nil.
	Ready   func() error
	Metrics prometheus.Gatherer
}

// NewMux returns the OpenAI routes with /health, /ready, /version and /metrics.
func NewMux(cfg Config) *http.ServeMux {
	mux := http.NewServeMux()
	frontend.Register(mux, cfg.API)
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		if err := cfg.Ready(); err != nil {
			exchange.WriteError(w, r, err)
		}
	})
	mux.Handle("GET /version", cfg.API.Keys.Require(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		WriteJSON(w, map[string]string{"version": cfg.Version})
	})))
	mux.Handle("GET /metrics", promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	return mux
}

// WriteJSON answers with value.
func WriteJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has left
}

// Exposure says how a server faces its clients.
type Exposure struct {
	// CertFile and KeyFile, if set, make the server speak only HTTPS.
	CertFile, KeyFile string
	// AllowedOrigins has origins or "*", singly, with commas or as JSON lists.
	AllowedOrigins []string
	// RootPath is a prefix under which every route answers too.
	RootPath string
}

// Check returns the error that Serve would start with, so that a mistake can
// show before a model is loaded.
func (e Exposure) Check() error {
	_, originsErr := parseOrigins(e.AllowedOrigins)
	_, tlsErr := e.tlsConfig(nil)
	_, rootErr := parseRootPath(e.RootPath)
	return errors.Join(originsErr, tlsErr, rootErr)
}

// Serve answers on listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, exposure Exposure, log *slog.Logger) error {
	allowed, originsErr := parseOrigins(exposure.AllowedOrigins)
	tlsConfig, tlsErr := exposure.tlsConfig(log)
	root, rootErr := parseRootPath(exposure.RootPath)
	if err := errors.Join(originsErr, tlsErr, rootErr); err != nil {
		return err
	}
	limited := newLimitedListener(listener, connectionLimit(), log)
	server := &http.Server{
		Handler: limited.guard(root.strip(allowed.guard(handler))), TLSConfig: tlsConfig, ConnState: limited.track,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: newErrorLog(log),
	}
	failed := make(chan error, 1)
	go func() {
		if tlsConfig != nil {
			failed <- server.ServeTLS(limited, "", "")
		} else {
			failed <- server.Serve(limited)
		}
	}()
	select {
	case err := <-failed:
		return fmt.Errorf("HTTP server: %w", err)
	case <-ctx.Done():
	}
	closing, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if server.Shutdown(closing) != nil {
		return server.Close()
	}
	return nil
}
