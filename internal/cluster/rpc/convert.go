// Package rpc owns what both ends of the gRPC API share: the translation
// between request types and their messages, and the connection settings.
package rpc

import (
	"math"
	"time"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/kvconnector"
	pb "github.com/baton-serving/baton/proto"
)

// StartOf builds the message that starts req.
func StartOf(req *request.Request) *pb.Start {
	start := &pb.Start{
		ExternalId: req.ID.String(), Name: req.Name, Choice: uint32(req.Choice),
		Prompt: req.Prompt, Output: req.Output, MaxTokens: uint32(req.MaxTokens),
		StopTokens: req.StopTokens, CacheSalt: req.CacheSalt, Traceparent: req.Traceparent,
		Sampling: samplingMessage(req.Sampling), MinTokens: uint32(req.MinTokens), Grammar: string(req.Grammar), Priority: req.Priority,
	}
	if req.PromptLogprobs != nil {
		start.PromptLogprobs = new(uint32(*req.PromptLogprobs))
	}
	for _, holder := range req.Holders {
		start.Holders = append(start.Holders, &pb.Holder{GrpcAddress: holder.Address, Tokens: uint32(holder.Tokens)})
	}
	if t := req.Transfer; t != nil {
		start.KvTransferParams = &pb.KVTransferParams{
			TransferId: t.TransferID.String(), DoRemoteDecode: t.DoRemoteDecode, DoRemotePrefill: t.DoRemotePrefill,
			RemoteHost: t.RemoteHost, RemotePort: uint32(t.RemotePort),
		}
	}
	return start
}

// RequestOf is the inverse of StartOf.
func RequestOf(start *pb.Start, arrived time.Time) (*request.Request, error) {
	id, err := request.ParseExternalID("external_id", start.GetExternalId())
	if err != nil {
		return nil, err
	}
	req := &request.Request{
		ID: id, Name: start.GetName(), Choice: int(start.GetChoice()),
		Prompt: start.GetPrompt(), Output: start.GetOutput(), MaxTokens: int(start.GetMaxTokens()),
		StopTokens: start.GetStopTokens(), CacheSalt: start.GetCacheSalt(), Traceparent: start.GetTraceparent(), Arrived: arrived,
		Sampling: samplingOf(start.GetSampling()), MinTokens: int(start.GetMinTokens()),
		Grammar: grammar.Spec(start.GetGrammar()), Priority: start.GetPriority(),
	}
	if start.PromptLogprobs != nil {
		req.PromptLogprobs = new(int(start.GetPromptLogprobs()))
	}
	for _, holder := range start.GetHolders() {
		req.Holders = append(req.Holders, request.Holder{Address: holder.GetGrpcAddress(), Tokens: int(holder.GetTokens())})
	}
	if t := start.GetKvTransferParams(); t != nil {
		req.Transfer = &kvconnector.Params{
			DoRemoteDecode: t.GetDoRemoteDecode(), DoRemotePrefill: t.GetDoRemotePrefill(),
			RemoteHost: t.GetRemoteHost(), RemotePort: int(t.GetRemotePort()),
		}
		if req.Transfer.TransferID, err = kvconnector.ParseTransferID(t.GetTransferId()); err == nil {
			err = req.Transfer.Validate()
		}
		if err != nil {
			return nil, request.Invalid("kv_transfer_params", "%v", err)
		}
	}
	return req, nil
}

func samplingMessage(s request.Sampling) *pb.Sampling {
	message := &pb.Sampling{
		Temperature: s.Temperature, TopK: uint32(min(s.TopK, math.MaxInt32)), TopP: s.TopP, MinP: s.MinP, Seed: s.Seed,
		RepetitionPenalty: s.RepetitionPenalty, FrequencyPenalty: s.FrequencyPenalty, PresencePenalty: s.PresencePenalty,
		Logprobs: s.Logprobs, TopLogprobs: uint32(s.TopLogprobs),
	}
	for _, bias := range s.LogitBias {
		message.LogitBias = append(message.LogitBias, &pb.TokenBias{Id: bias.Token, Bias: bias.Bias})
	}
	return message
}

func samplingOf(s *pb.Sampling) request.Sampling {
	sampling := request.Sampling{
		Temperature: s.GetTemperature(), TopK: int(s.GetTopK()), TopP: s.GetTopP(), MinP: s.GetMinP(), Seed: s.GetSeed(),
		RepetitionPenalty: s.GetRepetitionPenalty(), FrequencyPenalty: s.GetFrequencyPenalty(), PresencePenalty: s.GetPresencePenalty(),
		Logprobs: s.GetLogprobs(), TopLogprobs: int(s.GetTopLogprobs()),
	}
	for _, bias := range s.GetLogitBias() {
		sampling.LogitBias = append(sampling.LogitBias, request.TokenBias{Token: bias.GetId(), Bias: bias.GetBias()})
	}
	return sampling
}

// FormatMessage describes a format, but for its fingerprint, which Describe has apart.
func FormatMessage(f kvconnector.Format) *pb.KVFormat {
	return &pb.KVFormat{
		WeightDtype: f.WeightDType, KvDtype: f.KVDType, Quantization: f.Quantization, Layout: f.Layout,
		Layers: uint32(f.Layers), BlockSize: uint32(f.BlockSize), BlockBytes: uint32(f.BlockBytes), Groups: f.Groups,
	}
}

// FormatOf is the inverse of FormatMessage.
func FormatOf(about *pb.DescribeResponse) kvconnector.Format {
	f := about.GetKvFormat()
	return kvconnector.Format{
		Fingerprint: about.GetFingerprint(), WeightDType: f.GetWeightDtype(), KVDType: f.GetKvDtype(), Quantization: f.GetQuantization(),
		Layout: f.GetLayout(), Layers: int(f.GetLayers()), BlockSize: int(f.GetBlockSize()), BlockBytes: int(f.GetBlockBytes()),
		Groups: f.GetGroups(),
	}
}

// TokenOf builds the message for an event.
func TokenOf(event request.Event) *pb.Token {
	token := &pb.Token{
		Position: uint32(event.Position), Id: event.Token, Logprob: event.Logprob, Top: topMessages(event.Top),
		Finish: FinishMessage(event.Finish), CachedTokens: uint32(event.CachedTokens),
	}
	if s := event.Sources; s != nil {
		token.Sources = &pb.PromptSources{
			Computed: uint32(s.Computed), Cache: uint32(s.Cache), Host: uint32(s.Host), Disk: uint32(s.Disk), Peer: uint32(s.Peer), Transfer: uint32(s.Transfer),
		}
	}
	for _, p := range event.Prompt {
		token.Prompt = append(token.Prompt, &pb.PromptLogprob{Logprob: p.Logprob, Rank: uint32(p.Rank), Top: topMessages(p.Top)})
	}
	return token
}

// EventOf is the inverse of TokenOf.
func EventOf(token *pb.Token) request.Event {
	event := request.Event{
		Position: int(token.GetPosition()), Token: token.GetId(), Logprob: token.GetLogprob(), Top: topOf(token.GetTop()),
		Finish: FinishReason(token.GetFinish()), CachedTokens: int(token.GetCachedTokens()),
	}
	if s := token.GetSources(); s != nil {
		event.Sources = &request.PromptSources{
			Computed: int(s.GetComputed()), Cache: int(s.GetCache()), Host: int(s.GetHost()), Disk: int(s.GetDisk()), Peer: int(s.GetPeer()), Transfer: int(s.GetTransfer()),
		}
	}
	for _, p := range token.GetPrompt() {
		event.Prompt = append(event.Prompt, request.PromptLogprob{Logprob: p.GetLogprob(), Rank: int(p.GetRank()), Top: topOf(p.GetTop())})
	}
	return event
}

func topMessages(top []request.TokenLogprob) (messages []*pb.TokenLogprob) {
	for _, one := range top {
		messages = append(messages, &pb.TokenLogprob{Id: one.Token, Logprob: one.Logprob})
	}
	return messages
}

func topOf(messages []*pb.TokenLogprob) (top []request.TokenLogprob) {
	for _, one := range messages {
		top = append(top, request.TokenLogprob{Token: one.GetId(), Logprob: one.GetLogprob()})
	}
	return top
}

// FinishMessage translates a reason. To a worker, a failure elsewhere is an abort.
func FinishMessage(reason request.FinishReason) pb.FinishReason {
	switch reason {
	case request.NotFinished:
		return pb.FinishReason_FINISH_REASON_UNSPECIFIED
	case request.FinishStop:
		return pb.FinishReason_FINISH_REASON_STOP
	case request.FinishLength:
		return pb.FinishReason_FINISH_REASON_LENGTH
	default:
		return pb.FinishReason_FINISH_REASON_ABORT
	}
}

// FinishReason is the inverse of FinishMessage.
func FinishReason(reason pb.FinishReason) request.FinishReason {
	switch reason {
	case pb.FinishReason_FINISH_REASON_UNSPECIFIED:
		return request.NotFinished
	case pb.FinishReason_FINISH_REASON_STOP:
		return request.FinishStop
	case pb.FinishReason_FINISH_REASON_LENGTH:
		return request.FinishLength
	default:
		return request.FinishAbort
	}
}
