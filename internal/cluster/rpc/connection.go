package rpc

import (
	"net/netip"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	// maxMessageBytes is set above the largest tokenizer files, which Describe carries.
	maxMessageBytes = 128 << 20
	// pingAfter is the least that gRPC allows a client.
	pingAfter   = 10 * time.Second
	pingTimeout = 5 * time.Second
	// handshakeTimeout bounds how long a stranger can hold a connection.
	handshakeTimeout = 10 * time.Second
	// Fixed windows spare the ping with which gRPC follows each burst of tokens to
	// size its own. That of tokens bounds what a slow client makes a proxy hold.
	connectionWindowBytes = 16 << 20
	promptWindowBytes     = 1 << 20
	tokenWindowBytes      = 64 << 10
)

// NewServer returns a server that ends the calls of a proxy that has gone silent.
// With a cluster key it serves only those who have the key.
func NewServer(policy trust.Policy) *grpc.Server {
	return grpc.NewServer(
		grpc.Creds(credentialsFor(policy.Key, trust.Key.ServerTLS)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticConnWindowSize(connectionWindowBytes),
		grpc.StaticStreamWindowSize(promptWindowBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
	)
}

// Dial returns a connection to a worker. It goes straight to address, whatever
// HTTPS_PROXY says, since that is what the trust policy has passed.
func Dial(address netip.AddrPort, policy trust.Policy) (*grpc.ClientConn, error) {
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, time.Second
	return grpc.NewClient("passthrough:///"+address.String(),
		grpc.WithTransportCredentials(credentialsFor(policy.Key, trust.Key.ClientTLS)),
		grpc.WithNoProxy(),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithStaticStreamWindowSize(tokenWindowBytes),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: pingTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
	)
}
