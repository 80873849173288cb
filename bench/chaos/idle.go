package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/bench/internal/rig"
)

// footprint is what an idle process holds.
type footprint struct {
	// Ranks is a worker's tensor-parallel size. Goroutines leaves out the one that serves
	// each rank after the first, so that workers of different sizes can be compared.
	Ranks       int `json:"tensor_parallel_size,omitempty"`
	Goroutines  int `json:"goroutines"`
	Descriptors int `json:"descriptors"`
	// HeapMiB is half of the collector's next goal, which is about what lived
	// through its last cycle. PrivateMiB is resident, and includes libzmq's memory
	// but not the free heap that Go has yet to give back.
	HeapMiB    int `json:"heap_mib"`
	PrivateMiB int `json:"private_mib"`
}

// tolerance is how much more a process may hold after the faults than before them.
var tolerance = footprint{Goroutines: 8, Descriptors: 6, HeapMiB: 16, PrivateMiB: 64}

func (f footprint) exceeds(before footprint) bool {
	return f.Goroutines > before.Goroutines+tolerance.Goroutines || f.Descriptors > before.Descriptors+tolerance.Descriptors ||
		f.HeapMiB > before.HeapMiB+tolerance.HeapMiB || f.PrivateMiB > before.PrivateMiB+tolerance.PrivateMiB
}

// idleServer compares a server at the end with the first process in its place.
type idleServer struct {
	Name string `json:"name"`
	// Outlived counts the faults since the process started.
	Outlived int       `json:"faults_outlived"`
	Before   footprint `json:"before"`
	After    footprint `json:"after"`
}

func (c *cluster) footprint(ctx context.Context, s *server) (footprint, error) {
	process := s.process.Load()
	series, err := c.counterTotals.read(ctx, process)
	if err != nil {
		return footprint{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid))
	if err != nil {
		return footprint{}, err
	}
	var privateKiB int
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	if _, err := fmt.Sscan(rest, &privateKiB); err != nil {
		return footprint{}, fmt.Errorf("no RssAnon in the status of %s: %w", s.name, err)
	}
	freeHeap := int(series.Sum("go_memstats_heap_idle_bytes") - series.Sum("go_memstats_heap_released_bytes"))
	ranks := ranksOf(series)
	f := footprint{
		Ranks: ranks, Goroutines: int(series.Sum("go_goroutines")) - max(0, ranks-1), Descriptors: int(series.Sum("process_open_fds")),
		HeapMiB: int(series.Sum("go_memstats_next_gc_bytes")) / 2 >> 20, PrivateMiB: max(0, privateKiB<<10-freeHeap) >> 20,
	}
	// Workers dial each other only once they fetch, so they have more gRPC connections as a run goes on.
	const clientGoroutines, serverGoroutines = 6, 3
	dialled, accepted := int(series.Sum("baton_kv_peer_connections")), 0
	for _, r := range s.grpc {
		accepted += r.connections()
	}
	f.Goroutines -= clientGoroutines*dialled + serverGoroutines*accepted
	f.Descriptors -= dialled + accepted
	if f.Goroutines <= 0 || f.Descriptors == 0 || f.HeapMiB == 0 {
		return f, fmt.Errorf("%s does not export its runtime's metrics", s.name)
	}
	return f, nil
}

// measureBefore waits for two readings that agree, as calls take a moment to wind up.
func (c *cluster) measureBefore(ctx context.Context) ([]idleServer, error) {
	var idle []idleServer
	for _, s := range c.servers() {
		var last footprint
		err := rig.Await(ctx, poll, func(ctx context.Context) error {
			now, err := c.footprint(ctx, s)
			if err == nil && (now.Goroutines != last.Goroutines || now.Descriptors != last.Descriptors) {
				err = fmt.Errorf("%s does not come to rest", s.name)
			}
			last = now
			return err
		})
		if err != nil {
			return nil, err
		}
		idle = append(idle, idleServer{Name: s.name, Before: last})
	}
	return idle, nil
}

// measureAfter gives leases and dead peers' links the time to run out.
func (c *cluster) measureAfter(ctx context.Context, idle []idleServer) error {
	return rig.Await(ctx, 4*poll, func(ctx context.Context) error {
		problems := []error{checkSharedMemory(c.rig.Started())}
		for i, s := range c.servers() {
			now, err := c.footprint(ctx, s)
			if err != nil {
				return err
			}
			idle[i].After = now
			if now.exceeds(idle[i].Before) {
				problems = append(problems, fmt.Errorf("%s is not back at idle: %+v, from %+v", s.name, now, idle[i].Before))
			}
			if now.HeapMiB > idle[i].Before.HeapMiB+tolerance.HeapMiB {
				makeGarbage(ctx, s)
			}
		}
		return errors.Join(problems...)
	})
}

// makeGarbage brings on a server's next collection, as the last may have met a request at a limit.
func makeGarbage(ctx context.Context, s *server) {
	refused := rig.Call{URL: "http://" + s.http, Body: rig.Body{"n": 0, "user": strings.Repeat("u", 1<<19)}}
	for range 16 {
		refused.Ask(ctx)
	}
}

// checkSharedMemory finds segments that have outlived their makers, and a
// maker with more than one for each peer.
func checkSharedMemory(processes []*rig.Process) error {
	table, err := os.ReadFile("/proc/sysvipc/shm")
	if err != nil {
		return err
	}
	const makerColumn = 4
	var problems []error
	for _, p := range processes {
		segments := slices.DeleteFunc(strings.Split(string(table), "\n"), func(row string) bool {
			columns := strings.Fields(row)
			return len(columns) <= makerColumn || columns[makerColumn] != strconv.Itoa(p.Process.Pid)
		})
		if len(segments) >= len(workerNames) || (len(segments) > 0 && !p.Running()) {
			problems = append(problems, fmt.Errorf("%d segments of shared memory are left of the process that wrote %s", len(segments), p.LogFile))
		}
	}
	return errors.Join(problems...)
}
