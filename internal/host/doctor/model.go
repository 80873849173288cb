package doctor

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/host/hostlimits"
	"github.com/baton-serving/baton/internal/model"
)

// Model is what a supported model needs, by its JSON files.
type Model struct {
	Name         string `json:"name"`
	Architecture string `json:"architecture"`
	DType        string `json:"dtype"`
	Quantization string `json:"quantization"`
	KVDType      string `json:"kv_dtype"`
	MaxModelLen  int    `json:"max_model_len"`
	WeightBytes  int64  `json:"weight_bytes"`
	// KVBytesPerToken is for a token that is inside every window, and LongestKVBytes for a sequence of MaxModelLen.
	// That includes StateBytes, a sequence's recurrent state. All count every rank's copy of a head.
	KVBytesPerToken int64 `json:"kv_bytes_per_token"`
	LongestKVBytes  int64 `json:"longest_sequence_kv_bytes"`
	StateBytes      int64 `json:"state_bytes_per_sequence,omitempty"`
	// TensorParallelSizes are those that the model's shapes allow.
	TensorParallelSizes []int `json:"tensor_parallel_sizes"`
	// Fits says that one worker here has room for the weights and some KV. It is left out if that is not known.
	Fits *bool `json:"fits,omitempty"`
}

// ExamineModel reports on a model, given its description or else why it cannot be served.
// Of the host it checks only the room for that, which is never a problem.
func ExamineModel(version, name string, ranks int, d *model.Description, refusal error) Report {
	r := newReport(version)
	r.addNVIDIA(findNVIDIA())
	r.Checks = nil
	if refusal != nil {
		r.Checks = append(r.Checks, Check{Name: "model", Status: Problem, Detail: refusal.Error()})
		return r
	}
	m := &Model{
		Name: name, Architecture: d.Config.Architecture, DType: d.KV.DType.String(), Quantization: d.Quantization, KVDType: d.KV.Stored().String(),
		MaxModelLen: d.Config.MaxPositions, WeightBytes: d.WeightBytes(), TensorParallelSizes: d.RankCounts(),
		KVBytesPerToken: int64(ranks) * d.RankKVBytes(ranks, 1), StateBytes: int64(ranks) * d.RankStateBytes(ranks),
	}
	m.LongestKVBytes = int64(ranks)*d.RankKVBytes(ranks, m.MaxModelLen) + m.StateBytes
	state := ""
	if m.StateBytes > 0 {
		state = fmt.Sprintf(", %s of recurrent state for each sequence", size(m.StateBytes))
	}
	format := m.DType
	if m.Quantization != model.Unquantized {
		format = m.Quantization + " and " + format
	}
	r.Model, r.Checks = m, append(r.Checks,
		Check{Name: "model", Status: OK, Detail: fmt.Sprintf("Baton can serve %s, a %s", name, m.Architecture)},
		Check{Name: "weights", Status: OK, Detail: fmt.Sprintf("%s in %s", size(m.WeightBytes), format)},
		Check{Name: "kv", Status: OK, Detail: fmt.Sprintf("%s a token in %s%s, and %s for the longest sequence, of %d tokens",
			size(m.KVBytesPerToken), m.KVDType, state, size(m.LongestKVBytes), m.MaxModelLen)},
		Check{Name: "ranks", Status: OK, Detail: "--tensor-parallel-size can be " + model.ListSizes(m.TensorParallelSizes)})
	for _, warning := range d.Warnings {
		r.Checks = append(r.Checks, Check{Name: "text", Status: Warning, Detail: warning})
	}
	r.Checks = append(r.Checks, r.checkFit(d, ranks))
	return r
}

// roomForARank returns 0 if the system does not say.
func (r Report) roomForARank(ranks int) (bytes int64, where string, gpus int) {
	for _, gpu := range r.GPUs {
		if share := int64(float64(gpu.MemoryBytes) * defaults.GPUMemoryUtilization); gpu.Usable {
			gpus++
			if share > bytes {
				bytes, where = share, "a worker's share of one "+gpu.Name
			}
		}
	}
	if free, known := hostlimits.FreeMemory(); known && r.Device == "cpu" {
		return free.Bytes / int64(ranks), "each rank's share of the RAM that " + free.Bound + " leaves", 0
	}
	return bytes, where, gpus
}

func (r Report) checkFit(d *model.Description, ranks int) Check {
	room, where, gpus := r.roomForARank(ranks)
	if room == 0 {
		return Check{Name: "fit", Status: Absent, Detail: "this system does not say how much memory is free"}
	}
	forKV, enough := d.RoomForKV(ranks, room)
	check := Check{Name: "fit", Status: Warning, Detail: fmt.Sprintf("it does not fit this host: %s is %s", where, size(room))}
	switch {
	case gpus > 0 && gpus < ranks:
		check.Detail = fmt.Sprintf("it does not fit this host, which has %d GPUs for %d ranks", gpus, ranks)
	case enough:
		check.Status, check.Detail = OK, fmt.Sprintf("it fits this host: %s is %s, of which up to %s can hold KV", where, size(room), size(forKV))
	case gpus > 0:
		check.Advice = "On such GPUs, " + d.FitAdvice(ranks, room) + "."
	default:
		check.Advice = "Each worker holds the whole model. Use a host with more RAM, or a quantized checkpoint."
	}
	r.Model.Fits = new(check.Status == OK)
	return check
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
