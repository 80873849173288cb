package tokenizer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

// maxUnusedIDs bounds the gaps between ids, so that one wrong id in a file
// cannot size the tables.
const maxUnusedIDs = 1 << 16

// vocabulary joins the model's tokens with the added tokens of all files. It
// lives only during Load.
type vocabulary struct {
	model      map[string]int32
	tokens     []string // by id
	added      []addedToken
	addedIndex map[string]int // content to position in added
	idLimit    int
}

func newVocabulary(s *spec, config *tokenconfig.Config) (*vocabulary, error) {
	count := len(s.Model.Vocab) + len(s.AddedTokens) + len(config.Added)
	v := &vocabulary{
		model:      s.Model.Vocab,
		tokens:     make([]string, 0, count),
		addedIndex: map[string]int{},
		idLimit:    count + maxUnusedIDs,
	}
	for token, id := range s.Model.Vocab {
		if err := v.place(token, id); err != nil {
			return nil, err
		}
	}

	// For a token in both lists, the flags in tokenizer_config.json win.
	added := slices.Clone(s.AddedTokens)
	for _, id := range slices.Sorted(maps.Keys(config.Added)) {
		added = append(added, addedToken{id, config.Added[id]})
	}
	for _, token := range added {
		if err := v.add(token); err != nil {
			return nil, err
		}
	}

	var special []tokenconfig.Token
	for _, role := range tokenconfig.Roles {
		special = append(special, config.Named[role])
	}
	for _, token := range append(special, config.Additional...) {
		if i, ok := v.addedIndex[token.Content]; ok {
			v.added[i].Special = true
		} else if err := v.add(addedToken{int32(len(v.tokens)), token}); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// add records an added token. One that is known already keeps its id.
func (v *vocabulary) add(token addedToken) error {
	if token.Content == "" {
		return nil
	}
	if i, ok := v.addedIndex[token.Content]; ok {
		v.added[i].Token = token.Token
		return nil
	}
	if id, ok := v.model[token.Content]; ok {
		token.ID = id
	} else if err := v.place(token.Content, token.ID); err != nil {
		return err
	}
	v.addedIndex[token.Content] = len(v.added)
	v.added = append(v.added, token)
	return nil
}

func (v *vocabulary) place(token string, id int32) error {
	if token == "" {
		return fmt.Errorf("token %d is empty", id)
	}
	if id < 0 || int(id) >= v.idLimit {
		return fmt.Errorf("token %q has id %d, which is out of range", token, id)
	}
	if missing := int(id) + 1 - len(v.tokens); missing > 0 {
		v.tokens = append(v.tokens, make([]string, missing)...)
	}
	if other := v.tokens[id]; other != "" {
		return fmt.Errorf("tokens %q and %q share id %d", min(token, other), max(token, other), id)
	}
	v.tokens[id] = token
	return nil
}

// addedID returns the id of an added token, or noToken.
func (v *vocabulary) addedID(content string) int32 {
	if i, ok := v.addedIndex[content]; ok {
		return v.added[i].ID
	}
	return noToken
}

// special tells for each id whether its token is special.
func (v *vocabulary) special() []bool {
	special := make([]bool, len(v.tokens))
	for _, token := range v.added {
		special[token.ID] = token.Special
	}
	return special
}
