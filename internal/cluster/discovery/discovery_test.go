package discovery

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

var prefillBeat = Heartbeat{Type: "P", HTTPAddress: "h:1", KVAddress: "h:2", GRPCAddress: "h:3", Role: Prefill}

func TestHeartbeatsArriveAndEndWithAGoodbye(t *testing.T) {
	listener, err := Listen("127.0.0.1:0", trust.Policy{})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	listening, stopListening := context.WithTimeout(t.Context(), 30*time.Second)
	defer stopListening()
	announcing, stopAnnouncing := context.WithCancel(listening)
	defer stopAnnouncing()
	announced := make(chan error)
	go func() {
		announced <- Announce(announcing, fmt.Sprintf("127.0.0.1:%d", listener.Port), trust.Policy{}, func() Heartbeat { return prefillBeat })
	}()
	var heard []Heartbeat
	err = listener.Serve(listening, func(beat Heartbeat) {
		stopAnnouncing()
		if heard = append(heard, beat); beat.Leaving {
			stopListening()
		}
	}, func(err error) { t.Error(err) })
	if announceErr := <-announced; err != nil || announceErr != nil {
		t.Fatal(err, announceErr)
	}
	if len(heard) < 2 || heard[0] != prefillBeat || !heard[len(heard)-1].Leaving {
		t.Errorf("heard %+v", heard)
	}
}

func TestHeartbeatHasVLLMsKeys(t *testing.T) {
	frame, _ := prefillBeat.encode(0)
	var keys map[string]any
	if err := msgpack.Unmarshal(frame, &keys); err != nil || keys["type"] != "P" || keys["http_address"] != "h:1" || keys["zmq_address"] != "h:2" {
		t.Errorf("got %v, %v", keys, err)
	}
}

func TestAStockVLLMWorkerIsRefusedWithTheReason(t *testing.T) {
	frame, _ := msgpack.Marshal(map[string]string{"type": "P", "http_address": "h:1", "zmq_address": "h:2"})
	if _, err := decode(frame); err == nil || !strings.Contains(err.Error(), "not a Baton worker") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyABusyEngineThatDoesNotAdvanceIsStuck(t *testing.T) {
	for name, test := range map[string]struct {
		readings    int
		gap         time.Duration
		advance     uint64
		busy, stuck bool
	}{
		"stalled": {70, Interval, 0, true, true},
		"slow":    {70, Interval, 1, true, false},
		"idle":    {70, Interval, 0, false, false},
		"paused":  {3, time.Hour, 0, true, false},
	} {
		detector := StallDetector{Limit: StallLimit}
		var stuck bool
		for i := range test.readings {
			stuck = detector.Stuck(uint64(i)*test.advance, test.busy, time.Unix(1, 0).Add(time.Duration(i)*test.gap))
		}
		if stuck != test.stuck {
			t.Errorf("%s: stuck = %v", name, stuck)
		}
	}
}

func FuzzDecode(f *testing.F) {
	frame, _ := prefillBeat.encode(0)
	f.Add(frame)
	f.Fuzz(func(t *testing.T, frame []byte) {
		if beat, err := decode(frame); err == nil && (beat.GRPCAddress == "" || !slices.Contains(Roles, beat.Role)) {
			t.Errorf("accepted %+v", beat)
		}
	})
}

func TestAWorkerOfBothRolesRegistersAsEachInTurn(t *testing.T) {
	both := prefillBeat
	both.Role = Both
	for turn, want := range []string{"P", "D", "P"} {
		frame, _ := both.encode(turn)
		if got, err := decode(frame); got.Type != want {
			t.Errorf("heartbeat %d has the type %q, want %q (%v)", turn, got.Type, want, err)
		}
	}
}
