// Package kvevents publishes the changes to a worker's KV cache as vLLM does, for
// routers such as llm-d's and Dynamo's. A message on its PUB socket is a topic, a
// sequence number and a batch of events in MessagePack. A ROUTER may replay the latest.
//
// Whoever reports a change never waits. If the queue fills, the changes in it are
// dropped and counted, and subscribers are told that all blocks were cleared.
package kvevents

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pebbe/zmq4"
	"golang.org/x/time/rate"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/cluster/zsock"
)

const (
	// batchInterval lets the changes of a step gather, so that buffer_steps batches reach back at least 100 s by default.
	batchInterval = 10 * time.Millisecond
	batchChanges  = 4096
	// maxFrameBytes has room for a subscription or a request for a replay.
	maxFrameBytes = 4096
)

// Publisher sends events until it is closed. It is safe for concurrent use.
type Publisher struct {
	// Address is where it listens or what it dials. ReplayAddress is not valid if there is none.
	Address, ReplayAddress netip.AddrPort

	cfg      Config
	log      *slog.Logger
	warnings rate.Sometimes
	zmq      *zmq4.Context
	buffer   replayBuffer
	wake     chan struct{}
	closing  chan struct{}
	sending  sync.WaitGroup

	mu         sync.Mutex
	translator *translator
	queue      []blockname.Change
	// cleared says that subscribers must forget all that they know, before the queue.
	cleared bool
	dropped uint64
}

// Open opens the sockets of a config that Parse returned. A wildcard endpoint stands for host.
func Open(ctx context.Context, cfg Config, host string, log *slog.Logger) (*Publisher, error) {
	zmq, err := zmq4.NewContext()
	if err != nil {
		return nil, err
	}
	p := &Publisher{
		cfg: cfg, log: log, warnings: rate.Sometimes{Interval: trust.WarningInterval}, zmq: zmq,
		wake: make(chan struct{}, 1), closing: make(chan struct{}), cleared: true,
	}
	if err := p.start(ctx, host); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", flag, err), p.Close())
	}
	return p, nil
}

func (p *Publisher) start(ctx context.Context, host string) (err error) {
	var socket *zmq4.Socket
	var attrs []any
	if p.cfg.ReplayEndpoint != "" {
		p.buffer.limit = p.cfg.BufferSteps
		options := zsock.Options{MaxFrameBytes: maxFrameBytes, QueueLimit: 2*p.cfg.BufferSteps + replaySlack}
		if socket, p.ReplayAddress, err = p.open(ctx, p.cfg.ReplayEndpoint, host, options); err != nil {
			return err
		}
		go p.use(socket, p.serveReplays)
		attrs = append(attrs, "replay", p.ReplayAddress)
	}
	options := zsock.Options{Publishes: true, MaxFrameBytes: maxFrameBytes, QueueLimit: p.cfg.HighWaterMark}
	publishing, address, err := p.open(ctx, p.cfg.Endpoint, host, options)
	if err != nil {
		return err
	}
	p.Address = address
	p.sending.Go(func() { p.use(publishing, p.publish) })
	p.log.Info("publishing KV events", append(attrs, "address", p.Address, "topic", p.cfg.Topic)...)
	return nil
}

// open follows vLLM: a publisher dials an endpoint that names a host, and any other socket listens.
func (p *Publisher) open(ctx context.Context, text, host string, options zsock.Options) (*zmq4.Socket, netip.AddrPort, error) {
	e, _ := parseEndpoint(text) // Parse has checked it
	address, err := p.cfg.resolve(ctx, e, host)
	if err != nil {
		return nil, address, err
	}
	if options.Publishes && !e.wildcard() {
		socket, err := zsock.Dial(p.zmq, address.String(), options)
		return socket, address, err
	}
	if own, _ := trust.Lookup(ctx, host); e.wildcard() && own != address.Addr() {
		p.log.Warn("KV events hold the tokens of prompts, so they stay on loopback; --insecure-kv-events lets other hosts subscribe", "endpoint", text)
	}
	socket, port, err := zsock.Listen(p.zmq, address.String(), options)
	return socket, netip.AddrPortFrom(address.Addr(), uint16(port)), err
}

func (p *Publisher) use(socket *zmq4.Socket, work func(*zmq4.Socket) error) {
	defer socket.Close()
	if err := work(socket); err != nil && zmq4.AsErrno(err) != zmq4.ETERM {
		p.log.Error("a socket for KV events failed, and is closed", "cause", err)
	}
}

// Observer returns what the pool and tiers of a model are to tell of their changes. It is called once.
func (p *Publisher) Observer(model Model) blockname.Observer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.translator = &translator{model, blockname.Root(model.Fingerprint, ""), p.cfg.WholeHashes}
	return func(change blockname.Change) {
		// A snapshot of recurrent state is many blocks that stand for no run of tokens, which events cannot describe.
		if change.Group < len(model.Windows) {
			p.observe(change)
		}
	}
}

func (p *Publisher) observe(change blockname.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == p.cfg.MaxQueueSize {
		p.dropped += uint64(len(p.queue))
		p.queue, p.cleared = p.queue[:0], true
	}
	p.queue = append(p.queue, change)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Dropped counts the changes that a full queue has lost.
func (p *Publisher) Dropped() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

func (p *Publisher) publish(socket *zmq4.Socket) error {
	for {
		select {
		case <-p.wake:
			time.Sleep(batchInterval)
			if err := p.flush(socket); err != nil {
				return err
			}
		case <-p.closing:
			// A router that hears this stops sending requests here for their prefixes.
			return p.send(socket, []any{allBlocksCleared})
		}
	}
}

func (p *Publisher) flush(socket *zmq4.Socket) error {
	p.mu.Lock()
	queue, cleared, translator := p.queue, p.cleared, p.translator
	p.queue, p.cleared = nil, false
	p.mu.Unlock()
	var events []any
	if cleared {
		events = append(events, allBlocksCleared)
	}
	for changes := range slices.Chunk(queue, batchChanges) {
		if err := p.send(socket, append(events, translator.events(changes)...)); err != nil {
			return err
		}
		events = nil
	}
	return nil
}

func (p *Publisher) send(socket *zmq4.Socket, events []any) error {
	batch, err := encodeBatch(events, time.Now())
	if err != nil {
		return err
	}
	_, err = socket.SendMessage(p.cfg.Topic, sequenceFrame(p.buffer.add(batch)), batch)
	return err
}

// Close tells subscribers that the blocks are gone, and frees the ports.
func (p *Publisher) Close() error {
	close(p.closing)
	p.sending.Wait()
	return p.zmq.Term()
}
