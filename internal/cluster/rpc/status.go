package rpc

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-serving/baton/internal/request"
	pb "github.com/baton-serving/baton/proto"
)

var codeOfKind = map[request.Kind]codes.Code{
	request.KindInternal:    codes.Aborted, // gRPC itself uses Internal for a broken stream
	request.KindInvalid:     codes.InvalidArgument,
	request.KindNotFound:    codes.NotFound,
	request.KindUnavailable: codes.Unavailable,
	request.KindTimeout:     codes.DeadlineExceeded,
	request.KindOverloaded:  codes.ResourceExhausted,
	request.KindDraining:    codes.FailedPrecondition,
	request.KindAborted:     codes.Canceled,
}

// StatusOf turns a request's failure into the error that ends its call.
func StatusOf(err error) error {
	failure := request.AsError(err)
	plain := status.New(codeOfKind[failure.Kind], failure.Message)
	detailed, err := plain.WithDetails(&pb.ErrorDetail{Param: failure.Param})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// ErrorOf is the inverse of StatusOf. A call that ended with no ErrorDetail was
// not ended by the worker's own choice, and so is KindUnavailable.
func ErrorOf(err error) *request.Error {
	ended := status.Convert(err)
	failure := &request.Error{Kind: request.KindUnavailable, Message: ended.Message()}
	for _, detail := range ended.Details() {
		detail, ok := detail.(*pb.ErrorDetail)
		if !ok {
			continue
		}
		failure.Param = detail.GetParam()
		for kind, code := range codeOfKind {
			if code == ended.Code() {
				failure.Kind = kind
			}
		}
	}
	return failure
}
