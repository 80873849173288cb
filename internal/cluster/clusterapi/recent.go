package clusterapi

import "time"

// Recent is a proxy's requests, up to 100 in each list. It has no text of theirs.
type Recent struct {
	// Running are in flight, oldest first.
	Running []Timeline `json:"running"`
	// Requests have ended or were refused, newest first.
	Requests     []Timeline `json:"requests"`
	EndedReach   Reach      `json:"ended_reach"`
	RefusedReach Reach      `json:"refused_reach"`
}

// Reach is how far back a search goes.
type Reach struct {
	Requests int `json:"requests"`
	// Complete says that none has been forgotten. Otherwise the oldest ended Seconds ago.
	Complete bool    `json:"complete"`
	Seconds  float64 `json:"seconds,omitempty"`
}

// Refused is the Finish of a request that was turned away before a worker was looked for.
const Refused = "refused"

// Timeline is one choice of one request.
type Timeline struct {
	// Serial tells apart the timelines of one proxy process, whose ids may be the same.
	Serial       uint64    `json:"serial"`
	ID           string    `json:"id"`
	TraceID      string    `json:"trace_id,omitempty"`
	Model        string    `json:"model"`
	Arrived      time.Time `json:"arrived"`
	Seconds      float64   `json:"seconds"`
	PromptTokens int       `json:"prompt_tokens"`
	OutputTokens int       `json:"output_tokens"`
	// FirstTokenSeconds and LastTokenSeconds are 0 if there was no token.
	FirstTokenSeconds float64 `json:"first_token_seconds"`
	LastTokenSeconds  float64 `json:"last_token_seconds"`
	// Phase is set while it is in flight, and Finish afterwards: stop, length, abort, error or Refused.
	Phase  string `json:"phase,omitempty"`
	Finish string `json:"finish"`
	// Status is set if the HTTP status was an error, and Cause if the request failed.
	Status int    `json:"status,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Retries counts all attempts but the first. Attempts has the last few.
	Retries  int       `json:"retries"`
	Attempts []Attempt `json:"attempts"`
	// Waits are the stretches before each of Attempts, and after the last, in which no worker had the request.
	Waits []Phase `json:"waits,omitempty"`
}

// Attempt is one hand-off, or one worker serving a request whole.
type Attempt struct {
	TransferID       string `json:"transfer_id,omitempty"`
	PrefillRequestID string `json:"prefill_request_id,omitempty"`
	DecodeRequestID  string `json:"decode_request_id,omitempty"`
	// Failure says why the attempt was given up, if it was.
	Failure string `json:"failure,omitempty"`
	// Recomputed says why the transfer failed, if decode then computed the prompt itself.
	Recomputed string `json:"recomputed,omitempty"`
	// Sources is that of the worker which computed the prompt, once it has given a token.
	Sources *Sources `json:"sources,omitempty"`
	Phases  []Phase  `json:"phases"`
}

// Sources counts the tokens of a prompt, and of any output before a retry, by where their KV came from.
type Sources struct {
	Computed int `json:"computed"`
	Pool     int `json:"pool"`
	Host     int `json:"host"`
	Disk     int `json:"disk"`
	Peer     int `json:"peer"`
}

// Plus returns the sum of two counts.
func (s Sources) Plus(other Sources) Sources {
	return Sources{s.Computed + other.Computed, s.Pool + other.Pool, s.Host + other.Host, s.Disk + other.Disk, s.Peer + other.Peer}
}

// The names of phases. In a queue, a request waits for KV blocks or a place in the batch.
const (
	AtProxy = "at proxy"
	// Queue is that of a worker which serves the request whole.
	Queue        = "queue"
	PrefillQueue = "prefill queue"
	Prefill      = "prefill"
	DecodeQueue  = "decode queue"
	Transfer     = "transfer"
	Recompute    = "recompute"
	Decode       = "decode"
)

// Phase is a stretch of a request as the proxy saw it, in seconds from the request's arrival.
// Decode's queue and the transfer may overlap prefill.
type Phase struct {
	Name   string  `json:"name"`
	Worker string  `json:"worker"`
	Start  float64 `json:"start"`
	End    float64 `json:"end"`
}
