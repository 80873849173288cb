package frontend

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/request"
)

func (s *server) readyModels() ([]*generate.Model, error) {
	models := s.Models()
	if len(models) == 0 {
		return nil, request.Errorf(request.KindUnavailable, "no worker is ready")
	}
	return models, nil
}

// findModel returns the model called name, or the only model if name is empty.
func (s *server) findModel(name string) (*generate.Model, error) {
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
	return nil, s.notServed(name, served)
}

func (s *server) notServed(name string, served []string) error {
	if name != "" && s.Absent != nil && s.Absent(name) {
		return request.Errorf(request.KindUnavailable, "no worker is ready for %s", name)
	}
	return NoSuchModel(name, served)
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

// cards returns the served names, each with its card. That is upstream's for a name that both serve.
func (s *server) cards(now time.Time) (names []string, cards []any, err error) {
	if s.Upstream != nil {
		var relayed []json.RawMessage
		names, relayed = s.Upstream.Cards()
		for _, card := range relayed {
			cards = append(cards, card)
		}
	}
	models, err := s.readyModels()
	if err != nil && len(names) == 0 {
		return nil, nil, err
	}
	relayed := slices.Clip(names)
	names = relayed
	for _, model := range models {
		for _, name := range model.Names {
			if slices.Contains(relayed, name) {
				continue
			}
			names = append(names, name)
			cards = append(cards, modelCard{
				ID: name, Object: "model", Created: now.Unix(), OwnedBy: "baton",
				Root: model.Root, MaxModelLen: model.Limits.MaxModelLen, Permission: []any{},
			})
		}
	}
	return names, cards, nil
}

func (s *server) listModels(x *exchange.Exchange) error {
	_, cards, err := s.cards(x.Arrived)
	if err != nil {
		return err
	}
	return x.SendJSON(http.StatusOK, modelList{Object: "list", Data: cards})
}

func (s *server) showModel(x *exchange.Exchange) error {
	name := x.Request.PathValue("id")
	if name == "" {
		return s.listModels(x)
	}
	names, cards, err := s.cards(x.Arrived)
	if err != nil {
		return err
	}
	if i := slices.Index(names, name); i >= 0 {
		return x.SendJSON(http.StatusOK, cards[i])
	}
	return s.notServed(name, names)
}

// tokenizerInfo gives the special tokens by their names in tokenizer_config.json.
// lm-eval needs eos_token before it will tokenize here.
func (s *server) tokenizerInfo(x *exchange.Exchange) error {
	model, err := s.findModel(x.Request.URL.Query().Get("model"))
	if err != nil {
		return err
	}
	if err := model.Text.NeedTokenizer("model"); err != nil {
		return err
	}
	return x.SendJSON(http.StatusOK, model.Text.TokenizerInfo)
}
