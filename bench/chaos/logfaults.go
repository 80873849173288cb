package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/baton-serving/baton/bench/internal/rig"
)

// faultLog blocks or closes a server's standard error, and has the server log more than a pipe holds.
func (s *injector) faultLog(ctx context.Context, f *fault, target *server) error {
	const pipeBytes, idBytes = 64 << 10, 256
	process := target.process.Load()
	if f.Kind == blockLog {
		defer process.BlockLog()()
	} else if err := process.CloseLog(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	// The load alone might take long to fill the pipe. Each of these refusals logs its id.
	noise := rig.Call{URL: "http://" + target.http, ID: strings.Repeat("x", idBytes), Body: rig.Body{"n": 0}}
	for range pipeBytes / idBytes {
		if answer := noise.Ask(ctx); answer.Status < http.StatusBadRequest {
			return fmt.Errorf("%s does not refuse a bad request: %v", target.name, answer.Err) //nolint:errorlint // it may be nil
		}
	}
	rig.Sleep(ctx, f.hold)
	return nil
}
