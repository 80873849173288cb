package clusterapi

import (
	"strings"
	"testing"
)

func TestAnEmptyRoleWarns(t *testing.T) {
	// A worker is its role, state and dtype.
	for workers, want := range map[string]string{
		"prefill ready f32, decode ready f32":                    "",
		"undivided ready f32":                                    "",
		"both ready f32":                                         "",
		"prefill ready f32, decode ready f32, decode ready bf16": "",
		"prefill ready f32":                                      "No decode worker is ready for m.",
		"prefill cordoned f32, decode ready f32":                 "No prefill worker is ready for m.",
		"prefill draining f32":                                   "No worker is ready for m.",
		"prefill ready f32, decode ready bf16":                   "No prefill and decode worker for m have the same weights and dtype, so none can hand off.",
	} {
		cluster := Cluster{Workers: []Worker{{State: Joining}}, Departed: []Departure{{Model: "retired", Drained: true}}}
		for worker := range strings.SplitSeq(workers, ",") {
			words := strings.Fields(worker)
			cluster.Workers = append(cluster.Workers, Worker{Model: "m", Role: words[0], State: State(words[1]), DType: words[2]})
		}
		if cluster.Warn(); strings.Join(cluster.Warnings, " ") != want {
			t.Errorf("%s: got %q, want %q", workers, cluster.Warnings, want)
		}
	}
}
