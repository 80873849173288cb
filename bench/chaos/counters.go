package main

import (
	"context"
	"sync"

	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// counterTotals keeps the last reading of each process's counters, as they die with it.
// It is safe for concurrent use.
type counterTotals struct {
	mu   sync.Mutex
	last map[*rig.Process]clusterapi.Series
}

func (t *counterTotals) read(ctx context.Context, p *rig.Process) (clusterapi.Series, error) {
	series, err := p.API.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil {
		t.last = map[*rig.Process]clusterapi.Series{}
	}
	t.last[p] = series
	return series, nil
}

func (t *counterTotals) sum(name string, labels ...string) (sum int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, series := range t.last {
		sum += int(series.Sum(name, labels...))
	}
	return sum
}

// ranksOf returns a worker's tensor-parallel size, and 0 for a proxy.
func ranksOf(series clusterapi.Series) int { return int(series.Sum("baton_tensor_parallel_size")) }

func (t *counterTotals) transfersBySize() map[int]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	transfers := map[int]int{}
	for _, series := range t.last {
		if ranks := ranksOf(series); ranks > 0 {
			transfers[ranks] += int(series.Sum("baton_kv_transfers_total", `outcome="ok"`))
		}
	}
	return transfers
}

// counters are what the servers say happened, summed over every life of each.
type counters struct {
	// Attempts counts choices and their retries, and HandOffs those whose KV was verified.
	Attempts   int `json:"attempts"`
	HandOffs   int `json:"hand_offs"`
	Recomputed int `json:"transfers_recomputed"`
	// TokensMoved is the prompt tokens that came by a transfer.
	TokensMoved int `json:"tokens_moved"`
	ZMQBytes    int `json:"zmq_bytes"`
	SHMBytes    int `json:"shm_bytes"`
	Preemptions int `json:"preemptions"`
	// Resumed and Moved are retries after a worker was lost, and after it drained.
	Resumed int `json:"resumed"`
	Moved   int `json:"moved"`
	// DraftsAccepted and DraftsRejected count draft tokens.
	DraftsAccepted int `json:"drafts_accepted"`
	DraftsRejected int `json:"drafts_rejected"`
	// TransfersBySize counts a hand-off at the tensor-parallel size of each of its ends.
	TransfersBySize map[int]int `json:"transfers_by_size"`
	reuse
}

// reuse is the prompt tokens that came from outside the pools, and what went wrong in the tiers.
type reuse struct {
	FromHost      int `json:"tokens_from_host"`
	FromDisk      int `json:"tokens_from_disk"`
	FromPeers     int `json:"tokens_from_peers"`
	DamagedBlocks int `json:"damaged_blocks"`
	DiskErrors    int `json:"disk_errors"`
}

func (t *counterTotals) counters() counters {
	const ends = 2 // both count a transfer
	accepted := t.sum("vllm:spec_decode_num_accepted_tokens_total")
	return counters{
		Attempts:    t.sum("baton_proxy_requests_total") + t.sum("baton_proxy_retries_total"),
		HandOffs:    t.sum("baton_kv_transfers_total", `outcome="ok"`) / ends,
		Recomputed:  t.sum("baton_proxy_fallbacks_total", `reason="transfer_failed"`),
		TokensMoved: t.sum("baton_prompt_tokens_total", `source="transfer"`),
		ZMQBytes:    t.sum("baton_kv_transfer_bytes_total", `connector="zmq"`) / ends,
		SHMBytes:    t.sum("baton_kv_transfer_bytes_total", `connector="shm"`) / ends,
		Preemptions: t.sum("vllm:num_preemptions_total"),
		Resumed:     t.sum("baton_proxy_retries_total", `cause="worker_lost"`),
		Moved:       t.sum("baton_proxy_retries_total", `cause="drained"`),

		DraftsAccepted:  accepted,
		DraftsRejected:  t.sum("vllm:spec_decode_num_draft_tokens_total") - accepted,
		TransfersBySize: t.transfersBySize(),
		reuse: reuse{
			FromHost:      t.sum("baton_prompt_tokens_total", `source="host"`),
			FromDisk:      t.sum("baton_prompt_tokens_total", `source="disk"`),
			FromPeers:     t.sum("baton_prompt_tokens_total", `source="peer"`),
			DamagedBlocks: t.sum("baton_kv_tier_damaged_blocks_total"),
			DiskErrors:    t.sum("baton_kv_tier_errors_total"),
		},
	}
}
