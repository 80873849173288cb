package openai

// Limits on one request, set well above real use. docs/api.md lists them.
const (
	maxJSONDepth      = 64
	maxN              = 128
	maxPrompts        = 2048
	maxChoices        = 4096
	maxMessages       = 16384
	maxContentParts   = 4096
	maxStopStrings    = 128
	maxStopBytes      = 1024
	maxStopTokens     = 1024
	maxTools          = 1024
	maxToolNameBytes  = 256
	maxChoiceTexts    = 4096
	maxCacheSaltChars = 1024
	// maxTemplateJSONBytes bounds each kind of JSON that is parsed value by value for
	// a chat template: tools, its arguments, and those of past calls. It is about a million tokens.
	maxTemplateJSONBytes = 4 << 20
	// maxMembers bounds each object that is read, of which logit_bias is the largest.
	maxMembers = 1 << 16
	// maxFanOutBytes bounds what a request becomes once each choice has its own
	// copy of its prompt, its grammar and its biases.
	maxFanOutBytes = 128 << 20

	// /tokenize and /detokenize serve texts longer than the context, up to these
	// sizes, so that a client can measure and cut them.
	maxTokenizeBytes    = 4 << 20
	maxDetokenizeTokens = 1 << 18
)
