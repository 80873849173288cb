package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const settleTimeout = time.Minute

var (
	bytesSeries = regexp.MustCompile(`^baton_kv_transfer_bytes_total\{.*connector="([^"]*)"`)
	linkSeries  = regexp.MustCompile(`^baton_kv_links\{.*transport="([^"]*)"`)
)

// counters is a reading of every worker's /metrics.
type counters map[clusterapi.Worker]clusterapi.Series

// readCounters waits until no transfer is open, as prefill may count one a
// moment after the client has its answer.
func readCounters(ctx context.Context, workers []clusterapi.Worker) (counters, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	reading := counters{}
	for _, worker := range workers {
		// A scrape is not one instant, so the one that counts is that after the first with none open.
		for settled := false; ; {
			series, err := clusterapi.NewClient("http://"+worker.HTTPAddress, "").Metrics(ctx)
			if err != nil {
				return nil, fmt.Errorf("the %s worker at %s has ended, or never ends its transfers: %w", worker.Role, worker.HTTPAddress, err)
			}
			reading[worker] = series
			if settled {
				break
			}
			settled = series.Sum("baton_kv_transfers_in_flight") == 0
			time.Sleep(20 * time.Millisecond)
		}
	}
	return reading, nil
}

// movement is what the counters say of the hand-offs between two readings.
type movement struct {
	Connectors []string `json:"connectors"`
	// Transports are what really carried the bytes: NCCL may have fallen back to sockets.
	Transports    []string `json:"transports"`
	Transfers     int      `json:"transfers"`
	BytesSent     int64    `json:"bytes_sent"`
	BytesReceived int64    `json:"bytes_received"`
	// Imported and Computed are prompt tokens, by how decode came by their KV.
	Imported int `json:"tokens_imported"`
	Computed int `json:"tokens_computed_by_decode"`
	// Workers is how many took part in a good transfer.
	Workers int `json:"workers_used"`
}

func movementBetween(before, after counters) movement {
	m := movement{Connectors: []string{}, Transports: []string{}}
	for worker, series := range after {
		rise := clusterapi.Series{}
		for key, value := range series {
			rise[key] = value - before[worker][key]
			if match := bytesSeries.FindStringSubmatch(key); match != nil && rise[key] > 0 {
				m.Connectors = append(m.Connectors, match[1])
			}
			if match := linkSeries.FindStringSubmatch(key); match != nil {
				m.Transports = append(m.Transports, match[1])
			}
		}
		bytes, transfers := int64(rise.Sum("baton_kv_transfer_bytes_total")), int(rise.Sum("baton_kv_transfers_total", `outcome="ok"`))
		if transfers > 0 {
			m.Workers++
		}
		if worker.Role == "prefill" {
			m.BytesSent += bytes
			continue
		}
		m.Transfers += transfers
		m.BytesReceived += bytes
		m.Imported += int(rise.Sum("baton_prompt_tokens_total", `source="transfer"`))
		m.Computed += int(rise.Sum("baton_prompt_tokens_total", `source="computed"`))
	}
	slices.Sort(m.Connectors)
	slices.Sort(m.Transports)
	m.Connectors, m.Transports = slices.Compact(m.Connectors), slices.Compact(m.Transports)
	return m
}

// check is needed because a cluster whose transfers all fail still answers
// rightly: decode computes the prompt itself.
func (m movement) check(prompts int) error {
	switch {
	case m.Transfers != prompts:
		return fmt.Errorf("%d of %d hand-offs succeeded", m.Transfers, prompts)
	case m.Imported == 0 || m.BytesReceived == 0:
		return errors.New("no KV moved")
	case m.Computed > 0:
		return fmt.Errorf("decode computed %d prompt tokens that it should have imported", m.Computed)
	case m.BytesSent != m.BytesReceived:
		return fmt.Errorf("prefill sent %d bytes and decode received %d", m.BytesSent, m.BytesReceived)
	}
	return nil
}
