package openai

import (
	"net/http"
	"slices"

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
	if name == "" {
		return nil, request.Invalid("model", "model is required, since several are served: %q", served)
	}
	if s.Absent != nil && s.Absent(name) {
		return nil, request.Errorf(request.KindUnavailable, "no worker is ready for %s", name)
	}
	unknown := statusErrorf(http.StatusNotFound, "the model %.200q does not exist; this server has %q", name, served)
	unknown.Param = new("model")
	return nil, unknown
}

type modelList struct {
	Object string      `json:"object"`
	Data   []modelCard `json:"data"`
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

func (s *server) listModels(x *exchange) error {
	models, err := s.readyModels()
	if err != nil {
		return err
	}
	list := modelList{Object: "list"}
	for _, model := range models {
		for _, name := range model.Names {
			list.Data = append(list.Data, modelCard{
				ID: name, Object: "model", Created: x.arrived.Unix(), OwnedBy: "baton",
				Root: model.Root, MaxModelLen: model.Limits.MaxModelLen, Permission: []any{},
			})
		}
	}
	return x.sendJSON(http.StatusOK, list)
}
