package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

func credentialsFor(key trust.Key, side func(trust.Key) *tls.Config) credentials.TransportCredentials {
	if key.IsZero() {
		return insecure.NewCredentials()
	}
	return explainedTLS{credentials.NewTLS(side(key)), &rate.Sometimes{Interval: trust.WarningInterval}}
}

// explainedTLS says why a handshake has failed, which gRPC keeps to itself.
type explainedTLS struct {
	credentials.TransportCredentials
	warnings *rate.Sometimes
}

func (e explainedTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := e.TransportCredentials.ServerHandshake(raw)
	// A health check that only connects is no stranger.
	if err != nil && !hungUp(err) {
		e.warnings.Do(func() { slog.Warn("refused a gRPC peer", "peer", raw.RemoteAddr(), "cause", explain(err)) })
	}
	return conn, info, err
}

func (e explainedTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := e.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil && ctx.Err() == nil {
		err = explain(err)
		e.warnings.Do(func() { slog.Warn("cannot reach a worker over gRPC", "peer", raw.RemoteAddr(), "cause", err) })
	}
	return conn, info, err
}

func (e explainedTLS) Clone() credentials.TransportCredentials {
	return explainedTLS{e.TransportCredentials.Clone(), e.warnings}
}

// explain blames the key only for what a peer has sent. One with another key, or
// with none, always sends something before it hangs up.
func explain(err error) error {
	switch {
	case hungUp(err):
		return fmt.Errorf("the connection was lost during the TLS handshake, as when the peer stops or its port closes: %w", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the peer did not finish the TLS handshake in time: %w", err)
	}
	return fmt.Errorf("the TLS handshake failed (%w); %w", err, trust.ErrStranger)
}

func hungUp(err error) bool {
	_, bySystem := errors.AsType[syscall.Errno](err)
	return bySystem || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed)
}
