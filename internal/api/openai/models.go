package openai

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
)

func (s *server) readyModels() ([]*Model, error) {
	models := s.Models()
	if len(models) == 0 {
		return nil, request.Errorf(request.KindUnavailable, "no worker is ready")
	}
	return models, nil
}

// findModel returns the model called name, or the only model if name is empty.
func (s *server) findModel(name string) (*Model, error) {
	models, err := s.readyModels()
	if err != nil {
		return nil, err
	}
	var served []string
	for _, model := range models {
		if slices.Contains(model.Names, name) || name == "" && len(models) == 1 {
			return model, nil
		}
		served = append(served, model.Names...)
	}
	if name != "" && s.Absent != nil && s.Absent(name) {
		return nil, request.Errorf(request.KindUnavailable, "no worker is ready for %s", name)
	}
	return nil, NoSuchModel(name, served)
}

// NoSuchModel is the error for a request that names none of the models that are served.
func NoSuchModel(name string, served []string) error {
	if name == "" {
		return request.Invalid("model", "model is required, since several are served: %q", served)
	}
	unknown := exchange.Errorf(http.StatusNotFound, "the model %.200q does not exist; this server has %q", name, served)
	unknown.Param = new("model")
	return unknown
}

type modelList struct {
	Object string `json:"object"`
	Data   []any  `json:"data"`
}

type modelCard struct {
	ID          string  `json:"id"`
	Object      string  `json:"object"`
	Created     int64   `json:"created"`
	OwnedBy     string  `json:"owned_by"`
	Root        string  `json:"root"`
	Parent      *string `json:"parent"`
	MaxModelLen int     `json:"max_model_len"`
	Permission  []any   `json:"permission"`
}

// listModels has upstream's card for a name that both serve.
func (s *server) listModels(x *exchange.Exchange) error {
	list := modelList{Object: "list"}
	var relayed []string
	if s.Upstream != nil {
		var cards []json.RawMessage
		relayed, cards = s.Upstream.Cards()
		for _, card := range cards {
			list.Data = append(list.Data, card)
		}
	}
	models, err := s.readyModels()
	if err != nil && len(relayed) == 0 {
		return err
	}
	for _, model := range models {
		for _, name := range model.Names {
			if slices.Contains(relayed, name) {
				continue
			}
			list.Data = append(list.Data, modelCard{
				ID: name, Object: "model", Created: x.Arrived.Unix(), OwnedBy: "baton",
				Root: model.Root, MaxModelLen: model.Limits.MaxModelLen, Permission: []any{},
			})
		}
	}
	return x.SendJSON(http.StatusOK, list)
}
