package worker

import (
	"context"

	"github.com/baton-serving/baton/internal/worker/holdings"
	pb "github.com/baton-serving/baton/proto"
)

func (c *control) WatchBlocks(_ *pb.WatchBlocksRequest, stream pb.Control_WatchBlocksServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	go func() {
		select {
		case <-c.drained:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := c.holdings.Follow(ctx, func(report holdings.Report) error { return stream.Send(c.blockReport(report)) })
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (w *worker) blockReport(report holdings.Report) *pb.BlockReport {
	count := len(report.Placements)
	message := &pb.BlockReport{Completes: report.Completes, Keys: make([]uint64, count), Media: make([]byte, count)}
	for i, p := range report.Placements {
		message.Keys[i], message.Media[i] = uint64(p.Key), byte(p.Medium)
	}
	if report.Begins {
		message.Begins = &pb.BlockSnapshot{Numerics: w.loaded.device.Info().Numerics, Fetches: w.fetch != nil}
		for _, window := range w.holdings.Windows() {
			message.Begins.Windows = append(message.Begins.Windows, uint32(window))
		}
	}
	return message
}
