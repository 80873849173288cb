package kvevents

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pebbe/zmq4"
	"github.com/vmihailenco/msgpack/v5"
	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
)

var model = Model{Fingerprint: [32]byte{7}, BlockSize: 2, Windows: []int{0, 128}}

// chain stores the blocks of tokens in every group, as a scheduler does.
func chain(salt string, tokens ...int32) (changes []blockname.Change) {
	root := blockname.Root(model.Fingerprint, salt)
	parent := root
	for run := range slices.Chunk(tokens, model.BlockSize) {
		origin := blockname.Origin{Root: root, Parent: parent, Tokens: run}
		parent = parent.Extend(run)
		for group := range model.Windows {
			changes = append(changes, blockname.Change{Block: blockname.Block{Prefix: parent, Group: group}, Origin: origin})
		}
	}
	return changes
}

// describe writes each event of a batch as a line, with hashes as letters in the order of their first use.
func describe(t *testing.T, batch []byte) (lines []string) {
	t.Helper()
	var decoded struct {
		Time   float64
		Events []map[string]any
		Rank   int
	}
	assert.NilError(t, msgpack.Unmarshal(batch, &decoded))
	var seen []any
	letter := func(hash any) string {
		if !slices.Contains(seen, hash) {
			seen = append(seen, hash)
		}
		return string(rune('a' + slices.Index(seen, hash)))
	}
	for _, e := range decoded.Events {
		line := fmt.Sprint(e["type"])
		if hashes, ok := e["block_hashes"].([]any); ok {
			line += fmt.Sprintf(" %v/%v ", e["medium"], e["group_idx"])
			for _, hash := range hashes {
				line += letter(hash)
			}
		}
		if e["parent_block_hash"] != nil {
			line += " after " + letter(e["parent_block_hash"])
		}
		if e["token_ids"] != nil {
			line += fmt.Sprintf(" %v by %v, %v", e["token_ids"], e["block_size"], e["kv_cache_spec_kind"])
		}
		lines = append(lines, line)
	}
	return lines
}

func TestChangesBecomeEvents(t *testing.T) {
	first, branch := chain("", 1, 2, 3, 4), chain("", 1, 2, 5, 6)[2]
	removed := blockname.Change{Block: first[2].Block, Removed: true}
	changes := slices.Concat(first, []blockname.Change{
		branch, {Block: first[0].Block, Medium: blockname.Host}, chain("salt", 1, 2)[0], removed, first[2], removed,
	})
	events := (&translator{Model: model, unsalted: first[0].Origin.Root}).events(changes)
	batch, err := encodeBatch(events, time.Now())
	assert.NilError(t, err)
	assert.DeepEqual(t, describe(t, batch), []string{
		"BlockStored GPU/0 ab [1 2 3 4] by 2, full_attention",
		"BlockStored GPU/1 ab [1 2 3 4] by 2, sliding_window",
		"BlockStored GPU/0 c after a [5 6] by 2, full_attention",
		"BlockStored CPU/0 a [] by 0, full_attention",
		"BlockStored GPU/0 d [] by 0, full_attention",
		"BlockRemoved GPU/0 b",
		"BlockStored GPU/0 b after a [3 4] by 2, full_attention",
		"BlockRemoved GPU/0 b",
	})
}

func open(t *testing.T, config string) (*Publisher, error) {
	t.Helper()
	cfg, err := Parse(config)
	if err != nil {
		return nil, err
	}
	p, err := Open(t.Context(), cfg, "0.0.0.0", slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { assert.NilError(t, p.Close()) })
	}
	return p, err
}

func newSocket(t *testing.T, kind zmq4.Type) *zmq4.Socket {
	t.Helper()
	socket, err := zmq4.NewSocket(kind)
	assert.NilError(t, err)
	assert.NilError(t, socket.SetRcvtimeo(time.Minute))
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func TestASubscriberGetsBatchesInSequenceAndTheLatestAgain(t *testing.T) {
	subscriber := newSocket(t, zmq4.SUB)
	assert.NilError(t, subscriber.SetSubscribe("kv@"))
	assert.NilError(t, subscriber.Bind("tcp://127.0.0.1:*"))
	address, err := subscriber.GetLastEndpoint()
	assert.NilError(t, err)
	p, err := open(t, `{"endpoint": "`+address+`", "replay_endpoint": "tcp://*:0", "topic": "kv@w", "buffer_steps": 2}`)
	assert.NilError(t, err)
	assert.Assert(t, p.ReplayAddress.Addr().IsLoopback())
	observe, change, poller := p.Observer(model), chain("", 1, 2)[0], zmq4.NewPoller()
	poller.Add(subscriber, zmq4.POLLIN)
	// A publisher drops what it sends before the subscription has reached it.
	for ready := []zmq4.Polled(nil); len(ready) == 0; {
		observe(change)
		ready, err = poller.Poll(5 * batchInterval)
		assert.NilError(t, err)
	}
	var live [][][]byte
	for token := int32(10); token < 13; token++ {
		observe(chain("", token, token)[0])
		for arrived := false; !arrived; {
			message, err := subscriber.RecvMessageBytes(0)
			assert.NilError(t, err)
			live = append(live, message)
			arrived = strings.Contains(fmt.Sprint(describe(t, message[2])), fmt.Sprintf("[%d %d]", token, token))
		}
	}
	live = live[len(live)-2:]
	assert.Equal(t, binary.BigEndian.Uint64(live[0][1])+1, binary.BigEndian.Uint64(live[1][1]))

	client := newSocket(t, zmq4.DEALER)
	assert.NilError(t, client.Connect("tcp://"+p.ReplayAddress.String()))
	end := [][]byte{{}, sequenceFrame(math.MaxUint64), {}}
	_, err = client.SendMessage("", "bad")
	assert.NilError(t, err)
	for start, want := range map[string][][][]byte{
		string(sequenceFrame(0)): {live[0], live[1], end}, string(live[1][1]): {live[1], end}, string(end[1]): {end},
	} {
		_, err = client.SendMessage("", start)
		assert.NilError(t, err)
		for _, message := range want {
			got, err := client.RecvMessageBytes(0)
			assert.NilError(t, err)
			assert.DeepEqual(t, got[1:], message)
		}
	}
}

func TestAFullQueueClearsWhatSubscribersKnow(t *testing.T) {
	p := &Publisher{cfg: Config{MaxQueueSize: 3}, buffer: replayBuffer{limit: 1}}
	observe := p.Observer(model)
	for token := range int32(4) {
		observe(chain("", token, token)[0])
	}
	assert.NilError(t, p.flush(newSocket(t, zmq4.PUB)))
	assert.DeepEqual(t, describe(t, p.buffer.batches[0]), []string{"AllBlocksCleared", "BlockStored GPU/0 a [3 3] by 2, full_attention"})
	assert.Equal(t, p.Dropped(), uint64(3))
}

func TestSnapshotsOfRecurrentStateMakeNoEvents(t *testing.T) {
	p := &Publisher{cfg: Config{MaxQueueSize: 3}}
	p.Observer(model)(blockname.Change{Block: blockname.Block{Group: len(model.Windows)}})
	assert.Equal(t, len(p.queue), 0)
}

func TestBadConfigsAreRefused(t *testing.T) {
	for config, want := range map[string]string{
		`{"endpont": ""}`:                 `unknown field "endpont"`,
		`{} {}`:                           "text follows",
		`{"publisher": "kafka"}`:          "zmq or null",
		`{"hwm": 0}`:                      "from 1 to",
		`{"endpoint": "ipc://events"}`:    "neither tcp://*:PORT",
		`{"replay_endpoint": "tcp://*:"}`: "neither tcp://*:PORT",
		`{"endpoint": "tcp://*:0", "replay_endpoint": "tcp://0.0.0.0:0"}`: "--insecure-kv-events",
	} {
		_, err := open(t, config)
		assert.ErrorContains(t, err, want)
	}
}
