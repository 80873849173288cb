// Package trust owns the cluster key, what is derived from it, and the rule for
// where cluster sockets (discovery, gRPC and KV) may bind and dial. With no key
// they stay on loopback, unless the operator has said otherwise.
package trust

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

const resolveTimeout = 5 * time.Second

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Policy is the rule. The zero value allows only loopback.
type Policy struct {
	// Insecure is --insecure-cluster.
	Insecure bool
	Key      Key
}

// LoopbackOnly reports whether cluster sockets are kept to this host.
func (p Policy) LoopbackOnly() bool { return !p.Insecure && p.Key.IsZero() }

// BindIP returns the address for the cluster sockets of a server whose HTTP
// port is on host.
func (p Policy) BindIP(ctx context.Context, host string) (netip.Addr, error) {
	ip, err := Lookup(ctx, host)
	if err != nil || !p.LoopbackOnly() || ip.IsLoopback() {
		return ip, err
	}
	return loopback4, nil
}

// Peer resolves host:port to an address that may be dialled. An unspecified
// host, such as 0.0.0.0, means this host.
func (p Policy) Peer(ctx context.Context, address string) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return netip.AddrPort{}, fmt.Errorf("%q is not HOST:PORT", address)
	}
	ip, err := p.PeerIP(ctx, host)
	return netip.AddrPortFrom(ip, uint16(port)), err
}

// PeerIP is Peer for a host alone.
func (p Policy) PeerIP(ctx context.Context, host string) (netip.Addr, error) {
	ip, err := Lookup(ctx, host)
	switch {
	case err != nil:
		return netip.Addr{}, err
	case ip.IsUnspecified():
		return loopback4, nil
	case !ip.IsLoopback() && p.LoopbackOnly():
		return netip.Addr{}, fmt.Errorf("%s is not a loopback address, and cluster sockets leave this host only with a cluster key or --insecure-cluster", host)
	}
	return ip, nil
}

// Lookup resolves an IP address or a name to one address, preferring IPv4.
// An empty host is the unspecified address.
func Lookup(ctx context.Context, host string) (netip.Addr, error) {
	if host == "" {
		return netip.IPv4Unspecified(), nil
	}
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.Unmap(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("cannot resolve %q: %w", host, err)
	}
	first4 := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
	return ips[max(first4, 0)].Unmap(), nil
}

// Networks is a list of allowed networks, such as --kv-peers.
type Networks []netip.Prefix

// ParseNetworks reads CIDR ranges and single addresses.
func ParseNetworks(texts []string) (Networks, error) {
	networks := make(Networks, len(texts))
	for i, text := range texts {
		text = strings.TrimSpace(text)
		if ip, err := netip.ParseAddr(text); err == nil {
			networks[i] = netip.PrefixFrom(ip, ip.BitLen())
		} else if networks[i], err = netip.ParsePrefix(text); err != nil {
			return nil, fmt.Errorf("%q is neither an IP address nor a CIDR range", text)
		}
	}
	return networks, nil
}

// Contains reports whether ip lies in one of the networks.
func (n Networks) Contains(ip netip.Addr) bool {
	return slices.ContainsFunc(n, func(network netip.Prefix) bool { return network.Contains(ip) })
}
