package worker

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/api/httpserver"
)

// proxyAddress is a discovery port as the user named it, and as it resolved at the start.
type proxyAddress struct {
	name     string
	resolved netip.AddrPort
}

// sockets are a worker's listeners and the addresses that others reach it by.
type sockets struct {
	http, grpc         net.Listener
	httpAddr, grpcAddr netip.AddrPort
	proxies            []proxyAddress
	// advertised is the host of the cluster sockets. It is empty if they are
	// bound to every address and nothing says which of those to give out.
	advertised string
}

// open binds the ports before the model loads, so that a mistake shows at once.
// The caller closes s even after an error.
func (s *sockets) open(ctx context.Context, cfg NetworkConfig) (err error) {
	if s.http, s.httpAddr, err = httpserver.Listen(ctx, "--port", cfg.Host, cfg.Port); err != nil {
		return err
	}
	clusterIP, err := cfg.Trust.BindIP(ctx, cfg.Host)
	if err != nil {
		return fmt.Errorf("--host: %w", err)
	}
	if s.grpc, s.grpcAddr, err = httpserver.Listen(ctx, "--grpc-port", clusterIP.String(), cfg.GRPCPort); err != nil {
		return err
	}
	for _, name := range cfg.Proxies {
		proxy, err := cfg.Trust.Peer(ctx, name)
		if err != nil {
			return fmt.Errorf("--proxy: %w", err)
		}
		if clusterIP.IsLoopback() && !proxy.Addr().IsLoopback() && !isLocal(proxy) {
			return fmt.Errorf("--proxy %s is another host, which cannot reach a worker on loopback; set --host", name)
		}
		s.proxies = append(s.proxies, proxyAddress{name, proxy})
	}
	s.advertised, err = s.hostToAdvertise(ctx, cfg)
	return err
}

func (s *sockets) hostToAdvertise(ctx context.Context, cfg NetworkConfig) (string, error) {
	switch bound := s.grpcAddr.Addr(); {
	case cfg.AdvertiseHost != "" && !cfg.Trust.LoopbackOnly():
		// The name need only resolve where the peers are.
		return strings.Trim(cfg.AdvertiseHost, "[]"), nil
	case cfg.AdvertiseHost != "":
		ip, err := cfg.Trust.PeerIP(ctx, cfg.AdvertiseHost)
		if err != nil {
			return "", fmt.Errorf("--advertise-host: %w", err)
		}
		return ip.String(), nil
	case !bound.IsUnspecified():
		return bound.String(), nil
	case len(s.proxies) > 0:
		// An address that reaches a proxy on another host serves for one here too.
		remote := slices.IndexFunc(s.proxies, func(p proxyAddress) bool { return !p.resolved.Addr().IsLoopback() })
		ip, err := sourceFor(s.proxies[max(0, remote)].resolved)
		return ip.String(), err
	}
	return "", nil
}

// sourceFor asks the routing table which local address reaches peer.
// Connecting a UDP socket sends nothing.
func sourceFor(peer netip.AddrPort) (netip.Addr, error) {
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("--proxy: no route to %s: %w", peer, err)
	}
	return probe.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), probe.Close()
}

func isLocal(peer netip.AddrPort) bool {
	source, err := sourceFor(peer)
	return err == nil && source == peer.Addr()
}

func (s *sockets) clusterAddress(port int) string {
	return net.JoinHostPort(s.advertised, strconv.Itoa(port))
}

// httpAddress is where the HTTP API can be reached.
func (s *sockets) httpAddress() string {
	if s.httpAddr.Addr().IsUnspecified() && s.advertised != "" {
		return s.clusterAddress(int(s.httpAddr.Port()))
	}
	return s.httpAddr.String()
}

func (s *sockets) close() {
	for _, listener := range []net.Listener{s.http, s.grpc} {
		if listener != nil {
			_ = listener.Close() // its server may have closed it already
		}
	}
}
