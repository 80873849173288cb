package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/load/measure"
)

const (
	usualSequences    = 256
	usualPromptTokens = 1024
	outputTokens      = 128
	blockSize         = 16
)

// schedulerGrowth drives a scheduler with no model behind it.
func (b *bench) schedulerGrowth(context.Context) ([]comparison.Row, error) {
	all, err := alternate(closeRace*b.rounds,
		scheduling(usualSequences, usualPromptTokens),
		scheduling(usualSequences, growthFactor*usualPromptTokens),
		scheduling(growthFactor*usualSequences, usualPromptTokens))
	if err != nil {
		return nil, err
	}
	var rows []comparison.Row
	for i, work := range []string{
		fmt.Sprintf("Scheduler, prompts of %d tokens: ", growthFactor*usualPromptTokens),
		fmt.Sprintf("Scheduler, %d requests at once: ", growthFactor*usualSequences),
	} {
		rows = append(rows, grew(work+"CPU time", "ms", "cpu", all[i+1], all[0]), grew(work+"memory allocated", "MB", "memory", all[i+1], all[0]))
	}
	return rows, nil
}

// scheduling serves requests that all arrive at once, and all fit.
func scheduling(requests, promptTokens int) side {
	return func() (figures, error) {
		total := promptTokens + outputTokens
		prompts := make([][]int32, requests)
		for i := range prompts {
			prompts[i] = make([]int32, promptTokens, total)
			prompts[i][0] = int32(i) // so that none is a prefix of another
		}
		runtime.GC()
		cpuBefore, bytesBefore := spent()
		s := scheduler.New(scheduler.Config{
			Blocks: requests * (total/blockSize + 1), BlockSize: blockSize,
			MaxSequences: requests, MaxBatchTokens: 8 * requests, PrefixCaching: true,
		})
		for _, prompt := range prompts {
			s.Add(scheduler.NewSequence(blockname.Name{}, prompt, scheduler.Compute, scheduler.Local))
		}
		for load := s.Load(); load.Running+load.Queued > 0; load = s.Load() {
			plan := s.Plan()
			s.Record(plan, 0)
			for _, chunk := range plan.Chunks {
				if chunk.End == total {
					s.Finish(chunk.Seq)
				} else if chunk.Sampled > 0 {
					s.Append(chunk.Seq, 0)
				}
			}
		}
		cpu, bytes := spent()
		return figures{"cpu": measure.Milliseconds(cpu - cpuBefore), "memory": float64(bytes-bytesBefore) / 1e6}, nil
	}
}

// spent returns the CPU time that this process has used, and the bytes that it has allocated.
func spent() (time.Duration, uint64) {
	var memory runtime.MemStats
	used, _ := cpuTime(os.Getpid()) // a process can always read its own
	runtime.ReadMemStats(&memory)
	return used, memory.TotalAlloc
}
