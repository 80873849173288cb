package nccl

import (
	"strings"
	"testing"
)

// The lines follow the format strings of NCCL 2.18 and 2.28, in src/transport.
func TestParseTransport(t *testing.T) {
	const (
		p2p    = "Channel 00/1 : 0[0] -> 1[1] via P2P/CUMEM/read"
		socket = "Channel 01/1 : 0[0] -> 1[0] [send] via NET/Socket/0/Shared"
	)
	for _, test := range []struct {
		want  Transport
		lines []string
	}{
		{TransportP2P, []string{p2p, "Channel 01/1 : 0[1a000] -> 1[3b000] via P2P/direct pointer"}},
		{TransportSHM, []string{"Channel 00 : 0[0] -> 1[1] via SHM/direct/direct"}},
		{TransportSHM, []string{"Channel 00 : 0[0] -> 1[1] via SHM/direct"}},
		{TransportIB, []string{"Channel 00/1 : 0[2] -> 1[2] [send] via NET/IB/2(1)/GDRDMA/Shared"}},
		{TransportSocket, []string{"Using network Socket", socket}},
		{"NET/AWS Libfabric", []string{"Channel 00/1 : 0[0] -> 1[0] [send] via NET/AWS Libfabric/0/GDRDMA"}},
		{TransportP2P, []string{p2p, "Channel 00/1 : 0[0] -> 1[0] [receive] via NET/Socket/0"}},
		{TransportP2P, []string{p2p, "Channel 00/1 : 1[0] -> 0[0] [send] via NET/Socket/0"}},
		{TransportUnknown, []string{p2p, socket}},
		{TransportUnknown, []string{"Connected all rings"}},
	} {
		const prefix = "host:41:57 [0] NCCL INFO "
		if got := parseTransport(prefix+strings.Join(test.lines, "\n"+prefix)+"\n", 0); got != test.want {
			t.Errorf("%q: got %q, want %q", test.lines, got, test.want)
		}
	}
}
