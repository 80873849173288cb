package pool

import (
	"github.com/baton-serving/baton/internal/api/anthropic"
	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/options"
	"github.com/baton-serving/baton/internal/api/responses"
)

// refuseResponsesState refuses a Responses request that needs more than one generation on any worker. Each
// worker has its own store of responses, and a built-in tool generates again after the hand-off.
func refuseResponsesState(body object) error {
	f, err := fields.Parse(body.rewrite([]string{"input", "instructions"}, ""))
	if err != nil {
		return err
	}
	responses.RefuseState(f)
	for tool := range options.EachTool(f) {
		if kind := tool.Text("type"); kind != "function" && kind != "namespace" && kind != "custom" {
			tool.Invalid("type", "%.40q is not supported: this server runs no built-in tools", kind)
		}
	}
	return f.Err()
}

// refuseMessagesState refuses a request that leaves its history to the server. A worker would answer it without that history.
func refuseMessagesState(body object) error {
	f, err := fields.Parse(body.rewrite([]string{"messages", "system", "tools"}, ""))
	if err != nil {
		return err
	}
	anthropic.RefuseState(f)
	return f.Err()
}
