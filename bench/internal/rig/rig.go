// Package rig owns what the benchmarks of a cluster share: baton processes
// with a log file each, a client that keeps every chunk of an answer, and
// waiting for a condition.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/host/supervise"
)

// Rig starts processes, and ends them on Close. It is safe for concurrent use.
type Rig struct {
	// Binary is a baton, and Logs a folder that exists.
	Binary, Logs string
	// Key is the cluster key, which may be zero.
	Key trust.Key

	mu      sync.Mutex
	started []*Process
}

// Process is one life of a server.
type Process struct {
	*supervise.Child
	supervise.Addresses
	// API sends the admin token.
	API      clusterapi.Client
	LogFile  string
	log      *logFile
	stopping atomic.Bool
}

// Start runs baton with args, and waits until it is ready.
func (r *Rig) Start(ctx context.Context, name string, args ...string) (*Process, error) {
	return r.StartUnder(ctx, nil, name, args...)
}

// StartUnder is Start through a command, such as ip netns exec, that becomes baton.
func (r *Rig) StartUnder(ctx context.Context, wrapper []string, name string, args ...string) (*Process, error) {
	p, err := r.launch(name, slices.Concat(wrapper, []string{r.Binary}, args))
	if err != nil {
		return nil, err
	}
	if p.Addresses, err = p.AwaitReady(ctx); err != nil {
		return nil, err
	}
	token := ""
	if !r.Key.IsZero() {
		token = r.Key.AdminToken()
	}
	p.API = clusterapi.NewClient("http://"+p.HTTP, token)
	return p, nil
}

func (r *Rig) launch(name string, command []string) (*Process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, err := os.Create(filepath.Join(r.Logs, fmt.Sprintf("%03d-%s.log", len(r.started), name)))
	if err != nil {
		return nil, err
	}
	log := &logFile{File: file}
	child, err := supervise.Start(supervise.Spec{
		Name: name, Program: command[0], Args: command[1:], StopTimeout: Patience,
		Env: []string{trust.KeyVariable + "=" + r.Key.Secret(), "BATON_API_KEY=", "VLLM_API_KEY="},
		Log: log.take,
	})
	if err != nil {
		log.Close()
		return nil, err
	}
	go func() {
		<-child.Exited()
		log.Close()
	}()
	p := &Process{Child: child, LogFile: log.Name(), log: log}
	r.started = append(r.started, p)
	return p, nil
}

// Started returns every process that there has been.
func (r *Rig) Started() []*Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.started)
}

// Close kills what still runs.
func (r *Rig) Close() {
	for _, p := range r.Started() {
		p.Kill()
	}
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = supervise.Signal(p.Process, signal) }

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	p.stopping.Store(true)
	p.Signal(syscall.SIGKILL)
	<-p.Exited()
}

// Drain sends SIGTERM, and fails unless the process then exits with 0.
func (p *Process) Drain() error {
	p.stopping.Store(true)
	if err := p.Stop(); err != nil {
		return fmt.Errorf("%s ended with %w after SIGTERM; see %s", p.Name, err, p.LogFile)
	}
	return nil
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.Exited():
		return false
	default:
		return true
	}
}

// Crashed reports whether the process has ended without being killed or drained.
func (p *Process) Crashed() bool { return !p.Running() && !p.stopping.Load() }

// Logged reports whether the process has logged text.
func (p *Process) Logged(text string) bool {
	log, err := os.ReadFile(p.LogFile)
	return err == nil && bytes.Contains(log, []byte(text))
}

// Patience bounds every wait. It is far above any deadline of the product's.
const Patience = 90 * time.Second

// Await calls check at intervals until it passes, and returns its last error if it never does.
func Await(ctx context.Context, interval time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if last == nil || ctx.Err() == nil { // the deadline itself explains nothing
			last = err
		}
		if err == nil {
			return nil
		}
		if !Sleep(ctx, interval) {
			return last
		}
	}
}

// Sleep reports whether it slept in full.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
