package chattemplate

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// maxSourceBytes is some fifty times the longest real template.
const maxSourceBytes = 1 << 20

// Replacement returns the name and content of a file that takes the place of all
// of a model's templates in [Load], which must get no other of [TemplateFiles].
// given is a path, or else the template itself.
func Replacement(given string) (name string, content []byte, err error) {
	content, err = jsonfile.ReadHead(given, maxSourceBytes+1)
	if err != nil {
		// As in vLLM, it is a template only if it has a character that paths lack.
		if !strings.ContainsAny(given, "{}\n") {
			return "", nil, err
		}
		content = []byte(given)
	}
	if len(content) > maxSourceBytes {
		return "", nil, fmt.Errorf("a template may have at most %d bytes", maxSourceBytes)
	}
	source, err := sourceText(content)
	if err != nil {
		return "", nil, err
	}
	if json.Valid([]byte(source)) {
		return "", nil, errors.New("that is JSON; give the Jinja template itself")
	}
	_, err = jinja.Parse(source)
	return templateFile, []byte(source), err
}
