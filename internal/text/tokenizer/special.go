package tokenizer

// IsSpecial reports whether id is a token that decoding can skip, such as BOS.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.token(id) != "" && t.special[id] }
