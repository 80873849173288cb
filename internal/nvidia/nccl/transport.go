package nccl

import (
	"regexp"
	"strconv"
)

// Transport is the way that NCCL moves a communicator's bytes. Besides the
// constants, it may be "NET/" and the name of a network plugin.
type Transport string

// The transports that NCCL has built in.
const (
	// TransportUnknown means that NCCL's log was not ours to read, or did not say.
	TransportUnknown Transport = "unknown"
	// TransportP2P is NVLink or PCIe, from GPU to GPU. NCCL's log does not say which.
	TransportP2P Transport = "P2P"
	// TransportSHM goes through host memory.
	TransportSHM Transport = "SHM"
	// TransportIB is InfiniBand or RoCE.
	TransportIB Transport = "NET/IB"
	// TransportSocket is TCP, to which NCCL falls back without a warning.
	TransportSocket Transport = "NET/Socket"
)

// channelPattern matches the sender's line for a channel, such as
// "Channel 00/1 : 0[2] -> 1[3] [send] via NET/IB/0/GDRDMA".
var channelPattern = regexp.MustCompile(
	`NCCL INFO Channel [\d/]+ : (\d+)\[\w+\] -> \d+\[\w+\] (?:\[send\] )?via (P2P|SHM|NET/[^/\n]+)/`)

// parseTransport reads the log of the moment in which a rank first sent. The
// lines do not name their communicator, so if another connected in that moment
// by a different transport, the answer is unknown rather than a guess.
func parseTransport(log string, rank int) Transport {
	found := TransportUnknown
	for _, line := range channelPattern.FindAllStringSubmatch(log, -1) {
		if line[1] != strconv.Itoa(rank) {
			continue
		}
		if found != TransportUnknown && found != Transport(line[2]) {
			return TransportUnknown
		}
		found = Transport(line[2])
	}
	return found
}
