package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

// profile is what a worker serves, and how to reach it.
type profile struct {
	client              pb.WorkerClient
	control             pb.ControlClient
	fetch               pb.FetchClient
	http                string
	grpc, kv            netip.AddrPort
	model               modelKey
	names               []string
	root                string
	ranks               int
	limits              request.Limits
	capabilities        kvconnector.Capabilities
	refusesDuplicateIDs bool
	text                *modeltext.Text
	textDigest          [sha256.Size]byte
	// servingSince is by this proxy's clock.
	servingSince time.Time
}

// modelKey groups the workers that compute the same model, and so may share a request.
// The fingerprint covers quantization. Block size decides only who can be paired.
// The tensor-parallel size changes no answer, and any two sizes can be paired.
type modelKey struct{ name, fingerprint, dtype, kvDType string }

// meet asks the worker at the other end of conn, which was dialled at address, what it serves.
func (r *registry) meet(ctx context.Context, conn *grpc.ClientConn, address netip.AddrPort, status *pb.Status) (p profile, err error) {
	host := address.Addr()
	p.grpc = address
	p.client, p.control, p.http = pb.NewWorkerClient(conn), pb.NewControlClient(conn), withHost(status.GetHttpAddress(), host)
	p.fetch = pb.NewFetchClient(conn)
	if status.GetKvAddress() != "" {
		if p.kv, err = r.cfg.Trust.Peer(ctx, withHost(status.GetKvAddress(), host)); err != nil {
			return p, fmt.Errorf("its KV address: %w", err)
		}
	}
	about, err := p.client.Describe(ctx, &pb.DescribeRequest{WithFiles: true})
	if err != nil {
		return p, rpc.ErrorOf(err)
	}
	if about.GetIncarnation() != status.GetIncarnation() || len(about.GetModelNames()) == 0 {
		return p, errors.New("another process answers at its address")
	}
	p.names, p.root, p.refusesDuplicateIDs = about.GetModelNames(), about.GetModelRoot(), about.GetRefusesDuplicateIds()
	p.ranks = max(1, int(about.GetTensorParallelSize()))
	p.model = modelKey{p.names[0], about.GetFingerprint(), about.GetKvFormat().GetWeightDtype(), about.GetKvFormat().GetKvDtype()}
	p.capabilities = kvconnector.Capabilities{Format: rpc.FormatOf(about), Connectors: about.GetConnectors()}
	p.limits = request.Limits{
		VocabSize: int(about.GetVocabSize()), MaxModelLen: int(about.GetMaxModelLen()), PoolTokens: int(about.GetPoolTokens()),
	}
	p.servingSince = time.Now().Add(-time.Duration(about.GetUptimeSeconds() * float64(time.Second)))
	p.textDigest = digestOf(about.GetFiles())
	if p.text = r.knownText(p.textDigest); p.text == nil {
		p.text, err = r.texts.load(p.textDigest, about.GetFiles())
	}
	return p, err
}

// textLoader has workers that join together share one tokenizer.
type textLoader struct {
	mu     sync.Mutex
	digest [sha256.Size]byte
	last   *modeltext.Text
}

func (l *textLoader) load(digest [sha256.Size]byte, files map[string][]byte) (*modeltext.Text, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.digest != digest {
		text, err := modeltext.Load(files)
		if err != nil {
			return nil, err
		}
		l.digest, l.last = digest, text
	}
	return l.last, nil
}

// withHost fills in the host of a worker that listens everywhere and knows no name for itself.
func withHost(address string, dialled netip.Addr) string {
	host, port, err := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(host); err == nil && (host == "" || ip.IsUnspecified()) {
		return net.JoinHostPort(dialled.String(), port)
	}
	return address
}

func digestOf(files map[string][]byte) [sha256.Size]byte {
	var listing []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		listing = fmt.Appendf(listing, "%q %x\n", name, sha256.Sum256(files[name]))
	}
	return sha256.Sum256(listing)
}

// mismatch says why KV cannot go from one worker to another, if it cannot.
func mismatch(exporter, importer *worker) error {
	return kvconnector.CanPair(exporter.capabilities, importer.capabilities)
}
