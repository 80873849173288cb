package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/host/supervise"
)

var (
	// readyLine is where a worker says what --device auto came to.
	readyLine = regexp.MustCompile(`msg="worker is ready".* device="([^"]*)"`)
	givingUp  = regexp.MustCompile(`^(\[\S+\] )?baton: `)
)

// server is a `baton up` or a `baton serve` of this run.
type server struct {
	endpoint
	child *supervise.Child

	// What follows comes from the log, and is read only after stop.
	devices []string
	// cause is the first line with which a baton process gave up.
	cause string
}

// startServer runs baton with args, the model and the workers' flags, until stop.
func startServer(ctx context.Context, opts options, log io.Writer, name string, args ...string) (*server, error) {
	s := &server{}
	child, err := supervise.Start(supervise.Spec{
		Name: name, Program: opts.baton,
		Args: slices.Concat(args, []string{opts.model, "--port", "0"}, opts.workerFlags),
		// The servers are private to this run, whatever key the shell holds.
		Env: []string{"BATON_API_KEY=", "VLLM_API_KEY="},
		// The next server needs the GPU memory that this one's workers give back.
		StopTimeout: time.Minute,
		Log: func(line string) {
			fmt.Fprintln(log, line)
			s.note(line)
		},
	})
	if err != nil {
		return nil, err
	}
	s.child = child
	ctx, cancel := context.WithTimeoutCause(ctx, opts.timeout, fmt.Errorf("%s was not ready within %v", name, opts.timeout))
	defer cancel()
	addresses, err := child.AwaitReady(ctx)
	if err != nil {
		s.stop()
		if s.cause != "" {
			err = fmt.Errorf("%w: %s", err, s.cause)
		}
		return nil, err
	}
	s.endpoint = newEndpoint("http://"+clusterapi.Dialable(addresses.HTTP), "", opts.timeout)
	return s, nil
}

func (s *server) note(line string) {
	if match := readyLine.FindStringSubmatch(line); match != nil {
		s.devices = append(s.devices, match[1])
	}
	if s.cause == "" && givingUp.MatchString(line) {
		s.cause = line
	}
}

// stop returns once the server has ended and its log has been read.
func (s *server) stop() { _ = s.child.Stop() } // what it answered is what counts
