package costmodel

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// FormatVersion is that of a calibration file.
const FormatVersion = 1

// Calibration is raw measurements, so that a better fit needs no new run.
type Calibration struct {
	FormatVersion int       `json:"format_version"`
	Date          time.Time `json:"date"`
	Model         string    `json:"model"`
	Host          string    `json:"host"`
	// Workers is how many the host was divided among.
	Workers int `json:"workers"`
	// Ranks is their tensor-parallel size, where 0 stands for 1.
	Ranks           int     `json:"tensor_parallel_size,omitempty"`
	MaxModelLen     int     `json:"max_model_len"`
	PoolTokens      int     `json:"pool_tokens"`
	KVBytesPerToken float64 `json:"kv_bytes_per_token"`
	// StateTokens is 0 unless the model has recurrent layers.
	StateTokens int      `json:"state_tokens,omitempty"`
	Samples     []Sample `json:"samples"`
}

// Probe is a shape of step: one token for each of Streams, or a chunk of PromptTokens.
type Probe struct {
	Streams      int `json:"streams,omitempty"`
	PromptTokens int `json:"prompt_tokens,omitempty"`
	// Long marks the probes that attention is worked out from.
	Long bool `json:"long,omitempty"`
}

// Sample is one timing of a probe.
type Sample struct {
	Probe
	Round   int  `json:"round"`
	Crowded bool `json:"crowded"`
	// Context is the tokens that each sequence had before the step.
	Context int     `json:"context"`
	Seconds float64 `json:"seconds"`
	// A prompt also gives the rest of its time to first token, and what its hand-off
	// added to the second.
	RequestSeconds float64 `json:"request_seconds,omitempty"`
	HandOffSeconds float64 `json:"hand_off_seconds,omitempty"`
}

func (s Sample) step() (step Step) {
	for range s.Streams {
		step.Add(s.Context, s.Context+1, true)
	}
	if s.PromptTokens > 0 {
		step.Add(s.Context, s.Context+s.PromptTokens, true)
	}
	return step
}

// Save writes the file.
func (c Calibration) Save(path string) error {
	text, err := json.MarshalIndent(c, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// Load reads a calibration file.
func Load(path string) (c Calibration, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	err = jsonfile.Decode(path, data, &c)
	if c.FormatVersion != FormatVersion && (err == nil || c.FormatVersion != 0) {
		return c, fmt.Errorf("%s has format_version %d, and this baton reads %d: run baton plan --calibrate again", path, c.FormatVersion, FormatVersion)
	}
	return c, err
}
