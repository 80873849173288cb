package trust

import (
	"net/netip"
	"strings"
	"testing"
)

// These tests decide on addresses; none is dialled.

func TestPeer(t *testing.T) {
	for _, test := range []struct {
		address  string
		insecure bool
		want     string
	}{
		{"127.0.0.5:80", false, "127.0.0.5:80"},
		{"[::1]:80", false, "[::1]:80"},
		{"localhost:80", false, "127.0.0.1:80"},
		{"0.0.0.0:80", false, "127.0.0.1:80"},
		{"192.0.2.1:80", false, "--insecure-cluster"},
		{"[::ffff:192.0.2.1]:80", false, "--insecure-cluster"},
		{"192.0.2.1:80", true, "192.0.2.1:80"},
		{"localhost", false, "not HOST:PORT"},
		{"localhost:0", false, "not HOST:PORT"},
		{"localhost:65536", false, "not HOST:PORT"},
	} {
		peer, err := Policy{Insecure: test.insecure}.Peer(t.Context(), test.address)
		if (err == nil && peer.String() != test.want) || (err != nil && !strings.Contains(err.Error(), test.want)) {
			t.Errorf("%+v: got %v, %v", test, peer, err)
		}
	}
}

func TestBindIP(t *testing.T) {
	for host, want := range map[string][2]string{
		"0.0.0.0": {"127.0.0.1", "0.0.0.0"}, "::": {"127.0.0.1", "::"}, "::1": {"::1", "::1"}, "192.0.2.1": {"127.0.0.1", "192.0.2.1"},
	} {
		for i, policy := range []Policy{{}, {Insecure: true}} {
			if ip, err := policy.BindIP(t.Context(), host); err != nil || ip.String() != want[i] {
				t.Errorf("%+v binds %v (%v) for %s, want %s", policy, ip, err, host, want[i])
			}
		}
	}
}

func TestNetworks(t *testing.T) {
	networks, err := ParseNetworks([]string{"192.0.2.0/25", " ::1"})
	if err != nil {
		t.Fatal(err)
	}
	for ip, want := range map[string]bool{"192.0.2.127": true, "192.0.2.128": false, "::1": true, "127.0.0.1": false} {
		if networks.Contains(netip.MustParseAddr(ip)) != want {
			t.Errorf("Contains(%s) is not %v", ip, want)
		}
	}
	if _, err := ParseNetworks([]string{"peers"}); err == nil {
		t.Error("a name was accepted")
	}
}
