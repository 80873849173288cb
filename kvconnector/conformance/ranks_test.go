package conformance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/nccl"
	"github.com/baton-serving/baton/internal/testkit/standin"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// sharded is a pool's shape, with the fewest chunks in which a prompt of shardedTokens can go layer by layer.
type sharded struct {
	shape  device.KVShape
	chunks []handoff.Chunk
	// swapIn lists the layers in which heads change places, one at a time.
	swapIn []int
}

// A prompt of shardedTokens has five blocks, of which the window reaches the last two.
const shardedTokens = 73

// windowed has two groups of two pages. Every size splits the heads of the first. The second has
// a window and two heads, so that four ranks or more hold replicas, and its last page is half full.
var windowed = sharded{
	shape: device.KVShape{
		Layers: slices.Concat(device.FullLayers(2, 8, 8), slices.Repeat([]device.KVLayer{{Heads: 2, HeadSize: 8, Window: 20}}, 6)),
		Blocks: 256, BlockSize: 16, DType: device.BFloat16,
	},
	chunks: []handoff.Chunk{
		{Layer: 0, Layers: 1, Count: 5}, {Layer: 1, Layers: 1, Count: 5},
		{Layer: 2, Layers: 1, First: 3, Count: 2}, {Layer: 3, Layers: 1, First: 3, Count: 2},
	},
	swapIn: []int{0},
}

// latentAndState has a latent layer, all of which every rank holds, and a recurrent state of four blocks.
var latentAndState = sharded{
	shape: device.KVShape{
		Layers: []device.KVLayer{{Heads: 1, HeadSize: 128, Latent: 96}, {Heads: 8, State: 200}, {Heads: 8, State: 200}},
		Blocks: 256, BlockSize: 16, DType: device.BFloat16,
	},
	chunks: []handoff.Chunk{{Layer: 0, Layers: 1, Count: 5}, {Layer: 1, Layers: 1, Count: 4}},
	swapIn: []int{0, 1},
}

func (k sharded) settings(tb testing.TB, v variant, end, ranks int) Settings {
	tb.Helper()
	v.ranks[end] = ranks
	s := v.settings(tb, end)
	s.Shape = k.shape
	return s
}

// testedSizes are fewer on hardware, where a communicator takes seconds to open, and where 8 GPUs can then give each rank its own.
func testedSizes() []int {
	if standin.Real() {
		return []int{1, 4}
	}
	return device.RankCounts
}

var everyCarrier = []string{"zmq/cpu", "shm/cpu", "zmq/gpu", "shm/gpu", "nccl/gpu"}

func TestEveryPairOfSizes(t *testing.T) { windowed.test(t, everyCarrier, testedSizes(), testedSizes()) }

// This is a cross-section of TestStateBetweenEveryPairOfSizes.
func TestALatentCrossesTheLinkOnceBesideAState(t *testing.T) {
	latentAndState.test(t, []string{"shm/gpu", "nccl/gpu"}, []int{1}, []int{4})
}

func (k sharded) test(t *testing.T, names []string, fromSizes, toSizes []int) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := variants[name]
			importers := map[int]*remote{}
			for _, ranks := range toSizes {
				importers[ranks] = start(t, k.settings(t, v, 1, ranks))
			}
			for _, fromRanks := range fromSizes {
				s, log := k.settings(t, v, 0, fromRanks), filepath.Join(t.TempDir(), "nccl.log")
				s.Recorded = true
				exporter := start(t, s, "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,COLL", "NCCL_DEBUG_FILE="+log)
				for _, toRanks := range toSizes {
					t.Run(fmt.Sprint(fromRanks, "-to-", toRanks), func(t *testing.T) {
						p, before := pair{exporter, importers[toRanks]}.in(t), len(ncclSends(t, log))
						c := p.call(shardedTokens)
						k.sendLayerByLayer(p, c)
						p.expectDelivered(c)
						if v.gpu {
							p.to.do("CheckReplicas", c)
						}
						if v.connector == kvconnector.NCCL {
							k.expectOneSendForEachRoute(t, ncclSends(t, log)[before:], fromRanks, toRanks)
						}
						k.expectSwappedHeadsRejected(p, c)
					})
				}
			}
		})
	}
}

// sendLayerByLayer computes each layer only once the one before has been sent, in one chunk.
func (k sharded) sendLayerByLayer(p pair, c Call) {
	p.from.tb.Helper()
	p.begin(c)
	for _, want := range k.chunks {
		c.Layer = want.Layer + 1
		p.from.do("Computed", c)
		if sent := ask[handoff.Chunk](p.from, "NextChunk", c); sent != want {
			p.from.tb.Fatalf("the chunk %+v was sent, want %+v", sent, want)
		}
	}
}

// expectSwappedHeadsRejected sends the latest prompt again, with the checksums that it had. The first time shows
// that these hold for other blocks, so that only a swap fails the others.
func (k sharded) expectSwappedHeadsRejected(p pair, latest Call) {
	p.from.tb.Helper()
	p.from.must("RepeatChecksums", true, nil)
	defer p.from.must("RepeatChecksums", false, nil)
	again := func(swapIn ...int) Call {
		c := p.call(latest.Tokens)
		c.Prompt, c.SwapHeadsIn = latest.Prompt, swapIn
		k.sendLayerByLayer(p, c)
		return c
	}
	p.to.expect(again(), kvconnector.OK, "")
	for _, layer := range k.swapIn {
		p.to.expect(again(layer), kvconnector.Rejected, "checksum differs")
	}
}

var sendPattern = regexp.MustCompile(`Send: .*count (\d+) `)

// ncclSends returns the size of each ncclSend in a log, but for those that warm a communicator up.
func ncclSends(t *testing.T, path string) (sizes []int) {
	t.Helper()
	log, err := os.ReadFile(path)
	if err != nil && !os.IsNotExist(err) {
		t.Fatal(err)
	}
	for _, match := range sendPattern.FindAllSubmatch(log, -1) {
		size, _ := strconv.Atoi(string(match[1])) // the pattern allows only digits
		if size != nccl.ScratchBytes {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

// expectOneSendForEachRoute also shows that the routes carry equal shares, and a head with replicas, such as a latent one, only once.
func (k sharded) expectOneSendForEachRoute(t *testing.T, sizes []int, fromRanks, toRanks int) {
	t.Helper()
	whole, _ := k.shape.Layout() // the ends have accepted the shape
	routes := max(fromRanks, toRanks)
	var want []int
	for _, chunk := range k.chunks {
		want = append(want, slices.Repeat([]int{chunk.Bytes(whole.PageBytes) / routes}, routes)...)
	}
	if !slices.Equal(sizes, want) {
		t.Errorf("NCCL was given sends of %v bytes, want %v", sizes, want)
	}
}

// A pool without heads is what a caller of Config.GPU has, and what an older release has.
func TestAPoolWithoutHeadsGoesFromGPUToGPUOnlyWithOneRank(t *testing.T) {
	t.Parallel()
	for _, ranks := range [][2]int{{0, 1}, {1, 0}, {0, 2}, {2, 0}} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			t.Parallel()
			want, declined := "cuda-ipc", 0
			if slices.Contains(ranks[:], 2) {
				want, declined = "host-memory", 1
			}
			p := variant{connector: kvconnector.SHM, gpu: true, ranks: ranks}.pair(t, nil)
			p.transfer(p.call(20))
			if status := ask[kvconnector.Status](p.from, "Status", Call{}); status.Links[0].Transport != want || status.Declined != declined {
				t.Errorf("the status is %+v, want %s", status, want)
			}
		})
	}
	t.Run("nccl", func(t *testing.T) {
		t.Parallel()
		p := variant{connector: kvconnector.NCCL, gpu: true, ranks: [2]int{2, 0}}.pair(t, nil)
		c := p.call(20)
		p.to.do("Import", c)
		p.to.expect(c, kvconnector.Rejected, "cannot address KV by head")
	})
}
