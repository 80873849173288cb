package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/bench/internal/jsonpipe"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/kvconnector"
)

type transferCase struct {
	work, against string
	connector     string
	key           trust.Key
	floor         float64
}

// transfers moves KV from another process to this one.
func (b *bench) transfers(ctx context.Context) (rows []comparison.Row, err error) {
	for _, c := range []transferCase{
		{"KV transfer by `zmq`", "plain TCP", kvconnector.ZMQ, trust.Key{}, 0.4},
		{"KV transfer by `zmq` with a cluster key", "Go's TLS", kvconnector.ZMQ, trust.NewKey(), 1},
		{"KV transfer by `shm`", "memcpy", kvconnector.SHM, trust.Key{}, 0.4},
	} {
		all, err := b.transfer(ctx, c)
		if err != nil {
			return rows, fmt.Errorf("%s: %w", c.work, err)
		}
		rows = append(rows, comparison.Compare(c.work, c.against, "GB/s", all[0]["rate"], all[1]["rate"], comparison.Target{AtLeast: c.floor}),
			comparison.Compare(c.work+", by CPU time", c.against, "GB/s", all[0]["capacity"], all[1]["capacity"], comparison.Target{}))
	}
	return rows, nil
}

func (b *bench) transfer(ctx context.Context, c transferCase) ([]series, error) {
	var secret string
	if !c.key.IsZero() {
		secret = c.key.Secret()
	}
	from, err := startSender(ctx, c.connector, secret, 1)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	end, err := openKVEnd(c.connector, secret, 1)
	if err != nil {
		return nil, err
	}
	defer end.close()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", from.Socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if secret != "" {
		conn = tls.Client(conn, c.key.ClientTLS())
	}
	buffer := make([]byte, transferBytes)
	plain := func() error {
		_, err := conn.Write([]byte{0})
		if err == nil {
			_, err = io.ReadFull(conn, buffer)
		}
		return err
	}
	if c.connector == kvconnector.SHM {
		source := make([]byte, transferBytes)
		copy(source, buffer) // untouched pages would all be the one page of zeros
		plain = func() error { copy(buffer, source); return nil }
	}
	return b.alternateWarm(func() (figures, error) { return from.handOver(end, buffer) }, func() (figures, error) { return from.rateOf(plain) })
}

// alternateWarm first runs each side once, which opens its link and touches its memory.
func (b *bench) alternateWarm(sides ...side) ([]series, error) {
	for _, warm := range sides {
		if _, err := warm(); err != nil {
			return nil, err
		}
	}
	return b.alternate(sides...)
}

// rateOf gives GB for each second, and for each second of both processes' CPU time.
func (s sender) rateOf(move func() error) (figures, error) {
	used := func() (time.Duration, error) {
		here, hereErr := cpuTime(os.Getpid())
		there, err := cpuTime(s.Cmd.Process.Pid)
		return here + there, cmp.Or(hereErr, err)
	}
	before, beforeErr := used()
	began := time.Now()
	err := move()
	elapsed := time.Since(began)
	after, afterErr := used()
	const gigabytes = transferBytes / 1e9
	return figures{"rate": gigabytes / elapsed.Seconds(), "capacity": gigabytes / (after - before).Seconds()}, cmp.Or(err, beforeErr, afterErr)
}

// sender is the other process.
type sender struct {
	offer
	*jsonpipe.Child
}

func startSender(ctx context.Context, connector, secret string, ranks int) (s sender, err error) {
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	cmd := exec.CommandContext(ctx, self, "--export-by", connector, "--export-ranks", strconv.Itoa(ranks))
	cmd.Env = append(os.Environ(), trust.KeyVariable+"="+secret)
	s.Child, err = jsonpipe.Start(cmd, &s.offer)
	return s, err
}

// handOver times an import into an emptied pool, from claim to verification, and then checks the pool.
func (s sender) handOver(to *kvEnd, scratch []byte) (figures, error) {
	clear(scratch)
	id := kvconnector.NewTransferID()
	if err := cmp.Or(s.Ask(id.String(), new(bool)), eachLayer(scratch, to.WriteBlocks)); err != nil {
		return nil, err
	}
	measured, err := s.rateOf(func() error {
		claim, err := to.Import(id, kvPrompt, fmt.Sprint(loopback, ":", s.KVPort))
		if err != nil {
			return err
		}
		select {
		case <-claim.Offered():
			claim.Want(0, to)
		case <-claim.Done():
		}
		return claim.Report().Cause
	})
	if err != nil {
		return nil, err
	}
	if sum, err := to.sum(scratch); err != nil || sum != s.Sum {
		return nil, cmp.Or(err, errors.New("the pool does not hold what was sent"))
	}
	return measured, nil
}
