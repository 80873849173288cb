// Package clusterapi owns the JSON of a proxy's routes for operators, which the
// proxy writes and the commands and the status page read, and the client with which
// Baton's own commands call a server.
package clusterapi

// The routes. The first two need the API key, and the others are admin calls.
const (
	// ClusterPath answers GET with a Cluster.
	ClusterPath = "/cluster"
	// RecentPath answers GET with a Recent; ?id= keeps the requests that have that id, of any kind,
	// and ?troubled=true those that were refused, failed, were retried or had their prompt recomputed.
	RecentPath = "/cluster/recent"
	// RequestsPath answers GET with an InFlight.
	RequestsPath = "/admin/requests"
	// WorkerPath takes a POST of a Change and answers with the Worker.
	WorkerPath = "/admin/worker"
	// AbortPath takes a POST of an Abort and answers with an Aborted.
	AbortPath = "/admin/abort"
)

// State says whether a worker is given work. Only a Ready one is.
type State string

// The states.
const (
	Ready State = "ready"
	// Joining: known by its address, and not yet described.
	Joining State = "joining"
	// Unreachable: listed, and does not answer. Worker.Cause says why.
	Unreachable State = "unreachable"
	// Suspect: a call to it broke, and it has not reported since.
	Suspect  State = "suspect"
	Cordoned State = "cordoned"
	// Draining: shutting down, or no longer listed. It keeps what it has.
	Draining State = "draining"
)

// Cluster is the fleet as one proxy sees it.
type Cluster struct {
	Workers []Worker `json:"workers"`
	// Departed are the workers that left in the last ten minutes, newest first.
	Departed []Departure `json:"departed"`
	// Warnings name the models that lack a role. Warn sets them.
	Warnings []string `json:"warnings"`
	// Links are the pairs that this proxy has used.
	Links []Link `json:"links"`
	// InFlight counts this proxy's requests; each of n choices is one.
	InFlight int     `json:"in_flight"`
	Latency  Latency `json:"latency"`
}

// Worker is one worker. Its load includes that from other proxies.
type Worker struct {
	HTTPAddress string `json:"http_address"`
	Role        string `json:"role"`
	State       State  `json:"state"`
	Cause       string `json:"cause,omitempty"`
	GRPCAddress string `json:"grpc_address"`
	KVAddress   string `json:"kv_address,omitempty"`
	Model       string `json:"model,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	DType       string `json:"dtype,omitempty"`
	// TensorParallelSize counts its ranks. It is left out for a worker that has yet to join, and for vLLM's.
	TensorParallelSize int `json:"tensor_parallel_size,omitempty"`
	// Template is a digest of the worker's chat template, tokenizer and generation
	// defaults. TemplateInUse is that of the ones which the proxy applies to its model.
	Template      string `json:"template,omitempty"`
	TemplateInUse string `json:"template_in_use,omitempty"`
	// ContextTokens is the longest request that it takes: --max-model-len, or its KV pool if that is smaller.
	ContextTokens int `json:"context_tokens,omitempty"`
	// Requests also counts those that wait for another worker, such as exports that decode has yet to take.
	Requests int `json:"requests"`
	Running  int `json:"running"`
	Queued   int `json:"queued"`
	// PromptTokens have yet to be computed.
	PromptTokens int `json:"prompt_tokens"`
	// Blocks is the KV pool; what is neither held nor cached is free.
	Blocks       int `json:"blocks"`
	HeldBlocks   int `json:"held_blocks"`
	CachedBlocks int `json:"cached_blocks"`
	// HostBlocks and DiskBlocks are in its tiers. A block may be in the pool and in both.
	HostBlocks int `json:"host_blocks"`
	DiskBlocks int `json:"disk_blocks"`
	// PromptSources covers the prompts that this proxy has had it compute.
	PromptSources Sources `json:"prompt_sources,omitzero"`
}

// Departure is a worker that has left.
type Departure struct {
	HTTPAddress string `json:"http_address"`
	Role        string `json:"role"`
	Model       string `json:"model"`
	// Drained says that it left in good order.
	Drained    bool    `json:"drained"`
	Cause      string  `json:"cause"`
	SecondsAgo float64 `json:"seconds_ago"`
}

// Link is the path for KV between two workers, named by their HTTP addresses.
type Link struct {
	Prefill   string `json:"prefill"`
	Decode    string `json:"decode"`
	Connector string `json:"connector,omitempty"`
	Transfers int64  `json:"transfers"`
	Failures  int64  `json:"failures"`
	Bytes     int64  `json:"bytes"`
	// Broken links are routed around, and tried again in RetrySeconds.
	Broken       bool    `json:"broken"`
	Cause        string  `json:"cause,omitempty"`
	RetrySeconds float64 `json:"retry_seconds,omitempty"`
}

// Latency sums up the requests that ended in the last WindowSeconds.
type Latency struct {
	WindowSeconds float64 `json:"window_seconds"`
	Requests      int     `json:"requests"`
	// Refused counts those that were turned away before a worker was looked for. They are not among Requests.
	Refused int `json:"refused"`
	// Sampled is how many of Requests, the latest, the quantiles come from.
	Sampled    int       `json:"sampled"`
	FirstToken Quantiles `json:"time_to_first_token_seconds"`
	PerToken   Quantiles `json:"time_per_output_token_seconds"`
	Total      Quantiles `json:"e2e_seconds"`
}

// Quantiles are 0 if there is no sample.
type Quantiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

// InFlight is what the workers hold, and what waits at this proxy.
type InFlight struct {
	Requests []Leg `json:"requests"`
	// Unanswered are the workers whose requests are missing from the list.
	Unanswered []string `json:"unanswered,omitempty"`
}

// Leg is a request on one worker. Worker is empty while it waits for one.
type Leg struct {
	ID           string  `json:"id"`
	RequestID    string  `json:"request_id,omitempty"`
	TransferID   string  `json:"transfer_id,omitempty"`
	Worker       string  `json:"worker,omitempty"`
	Phase        string  `json:"phase"`
	AgeSeconds   float64 `json:"age_seconds"`
	Blocks       int     `json:"blocks"`
	PromptTokens int     `json:"prompt_tokens"`
	OutputTokens int     `json:"output_tokens"`
}

// Change alters a worker for every proxy. Fields that are left out stay as they are.
type Change struct {
	// Worker is its HTTP or gRPC address.
	Worker   string `json:"worker"`
	Role     string `json:"role,omitempty"`
	Cordoned *bool  `json:"cordoned,omitempty"`
}

// Abort ends the requests that have an id, of any of the three kinds.
type Abort struct {
	ID string `json:"id"`
}

// Aborted counts what an Abort ended: this proxy's streams, and legs on workers.
type Aborted struct {
	Streams int `json:"streams"`
	Legs    int `json:"legs"`
}
