package handoff

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

var (
	format = kvconnector.Format{Layers: 2, BlockSize: 4, BlockBytes: 8}
	prompt = kvconnector.Prompt{Digest: [32]byte{1}, Tokens: 10}
	epoch  = time.Unix(1, 0)
)

// wire is a Network that keeps what is sent.
type wire struct {
	Network
	sent []Frame
}

func (*wire) Dial(string) (Link, error) { return "link", nil }
func (*wire) HangUp(Link)               {}
func (*wire) Port() int                 { return 0 }
func (w *wire) Send(link Link, header, payload []byte) {
	w.sent = append(w.sent, Frame{Link: link, Header: header, Payload: append([]byte(nil), payload...)})
}

// memory is a prompt's KV. Access out of bounds panics.
type memory [2][3 * 8]byte

func (m *memory) ReadBlocks(layer, first, count int, dst []byte) error {
	copy(dst, m[layer][first*8:(first+count)*8])
	return nil
}

func (m *memory) WriteBlocks(layer, first, count int, src []byte) error {
	copy(m[layer][first*8:(first+count)*8], src)
	return nil
}

// handOff runs one transfer between two state machines, with a fake clock, and
// passes each frame through tamper. It fails unless both ends end, and the
// importer is content only with the right bytes.
func handOff(t *testing.T, tamper func(turn int, frame Frame) []Frame) kvconnector.Report {
	var wires [2]wire
	var ends [2]*settings
	for i := range ends {
		ends[i], _ = newSettings(kvconnector.Config{Format: format, Log: slog.New(slog.DiscardHandler)}, &wires[i], []Carrier{Frames(format)})
	}
	x, r := newExporter(ends[0]), newImporter(ends[1])
	var source, sink memory
	copy(source[0][:], "the keys of three blocks")
	copy(source[1][:], "and their values as well")
	e, _ := x.open("id", prompt, epoch)
	c, _ := r.open("id", prompt, "there", epoch)
	x.offer(e, &source)
	turn := 0
	for round := range 400 {
		now := epoch.Add(time.Duration(round) * 250 * time.Millisecond)
		if round == 4 || round == 5 {
			x.computed(e, round-4, prompt.Tokens, now)
		}
		if c.isOffered && !c.wanted() {
			r.want(c, 0, &sink, now)
		}
		x.pump(now)
		r.pump(now)
		for i, receive := range []func(Frame, time.Time){r.receive, x.receive} {
			frames := wires[i].sent
			wires[i].sent = nil
			for _, frame := range frames {
				for _, arrived := range tamper(turn, frame) {
					receive(arrived, now)
				}
				turn++
			}
		}
		if e.ended() && c.ended() {
			if c.report.Outcome == kvconnector.OK && sink != source {
				t.Fatalf("accepted %q", sink)
			}
			return c.report
		}
		x.tick(now)
		r.tick(now)
	}
	return kvconnector.Report{}
}

func TestAnyDamagedByteEndsTheTransferAndIsNeverAccepted(t *testing.T) {
	var sizes []int
	report := handOff(t, func(_ int, frame Frame) []Frame {
		sizes = append(sizes, len(frame.Header)+len(frame.Payload))
		return []Frame{frame}
	})
	if report.Outcome != kvconnector.OK {
		t.Fatalf("undamaged: %+v", report)
	}
	for target, size := range sizes {
		for at := 0; at < size; at += 3 {
			report := handOff(t, func(turn int, frame Frame) []Frame {
				if inPayload := at - len(frame.Header); turn == target && inPayload >= 0 && inPayload < len(frame.Payload) {
					frame.Payload[inPayload] ^= 4
				} else if turn == target {
					frame.Header[at%len(frame.Header)] ^= 4
				}
				return []Frame{frame}
			})
			if report.Outcome == "" {
				t.Fatalf("damage to byte %d of frame %d left the transfer hanging", at, target)
			}
		}
	}
}

// The fuzzer writes the body, and the CRC is made right, as a faulty peer's would be.
func FuzzFrames(f *testing.F) {
	for turn, m := range []message{
		{Kind: kindHello, Hello: &hello{}}, {Kind: kindSetup, Carrier: "zmq"}, {Kind: kindReady, Carrier: "zmq", Bytes: 1},
		about(kindWant, "id", prompt), about(kindCommit, "id", prompt), {Kind: kindCredit, Count: -1},
		{Kind: kindData, ID: "id", Layer: 1, Layers: 2, Count: 3}, {Kind: kindAbort, ID: "id", Outcome: kvconnector.OK},
	} {
		header := m.encode()
		f.Add(header[:len(header)-crc32.Size], make([]byte, 48), uint8(2*turn))
	}
	f.Fuzz(func(t *testing.T, body, payload []byte, target uint8) {
		header := binary.BigEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, castagnoli))
		handOff(t, func(turn int, frame Frame) []Frame {
			if turn != int(target)%24 {
				return []Frame{frame}
			}
			return []Frame{{Link: frame.Link, Header: header, Payload: payload}, frame}
		})
	})
}

// Other releases read these bytes.
func TestWireFormatIsStable(t *testing.T) {
	header := message{Kind: kindData, ID: "t", Layer: 1, Layers: 2, First: 3, Count: 4}.encode()
	const want = "86a46b696e64a464617461a26964a174a56c6179657201a66c617965727302a5666972737403a5636f756e7404"
	if got := hex.EncodeToString(header[:len(header)-crc32.Size]); got != want {
		t.Errorf("a data header is %s", got)
	}
	if got := chain(1, Chunk{2, 3, 4, 5}, 6); got != 0xf1ce3ff80673bf98 {
		t.Errorf("the checksum chain gives %#x", got)
	}
	if header := (message{Kind: kindHello, Hello: &hello{Format: wireFormat(format)}}).encode(); strings.Contains(string(header), "groups") {
		t.Errorf("the hello for one full group is %q", header)
	}
}

func TestAChunkMustLieWithinAGroupAndItsWantedBlocks(t *testing.T) {
	grouped := format
	grouped.Layers = 3
	grouped.Groups = kvconnector.DescribeGroups([]kvconnector.Group{{Layers: 1, Window: 5}, {Layers: 1}, {Layers: 1, Blocks: 7}})
	s, err := newSettings(kvconnector.Config{Format: grouped}, &wire{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		first int
		chunk Chunk
		fits  bool
	}{
		{0, Chunk{Layer: 0, Layers: 1, First: 1, Count: 2}, true},
		{0, Chunk{Layer: 1, Layers: 1, First: 0, Count: 3}, true},
		{0, Chunk{Layer: 0, Layers: 1, First: 0, Count: 3}, false},
		{1, Chunk{Layer: 0, Layers: 2, First: 1, Count: 2}, false},
		{0, Chunk{Layer: 1, Layers: 1, First: 0, Count: 4}, false},
		{3, Chunk{Layer: 2, Layers: 1, First: 0, Count: 7}, true},
		{3, Chunk{Layer: 2, Layers: 1, First: 3, Count: 4}, false},
		{0, Chunk{Layer: 2, Layers: 1, First: 0, Count: 8}, false},
	} {
		c := &claim{transfer: newTransfer("id", prompt)}
		c.begin(s.spans(prompt, test.first), epoch)
		fits := s.inOneGroup(test.chunk) && c.isNextChunk(test.chunk)
		if fits != test.fits {
			t.Errorf("after a want from %d, %+v fits: %v", test.first, test.chunk, fits)
		}
	}
}

func TestVersionsMustOverlap(t *testing.T) {
	ours := &hello{OldestVersion: 1, NewestVersion: 1, Carriers: []string{"zmq"}}
	if refusal := pair(ours, &hello{OldestVersion: 1, NewestVersion: 3, Carriers: []string{"new", "zmq"}}).refusal; refusal != nil {
		t.Errorf("a newer peer was refused: %v", refusal)
	}
	if refusal := pair(ours, &hello{OldestVersion: 2, NewestVersion: 3}).refusal; refusal == nil || !strings.Contains(refusal.Error(), "version") {
		t.Errorf("got %v", refusal)
	}
}

func TestTombstonesAreBounded(t *testing.T) {
	var stones tombstones
	for i := range maxTombstones + 10 {
		stones.add(strconv.Itoa(i), delivered, true, epoch)
	}
	if len(stones.byID) != maxTombstones || stones.byID["9"] != nil || stones.byID["10"] == nil {
		t.Errorf("%d tombstones, or not the newest", len(stones.byID))
	}
	if stones.expire(epoch.Add(tombstoneLife + 1)); len(stones.byID) != 0 {
		t.Errorf("%d outlived their time", len(stones.byID))
	}
}
