package grammar

import (
	"errors"
	"fmt"
	"slices"
)

// An unenforceableError is about a part of a schema that is well formed, but that no rule can
// express. That part matches nothing, so it is left out wherever the output can do without it.
type unenforceableError struct{ error }

func unenforceable(path, format string, args ...any) error {
	return unenforceableError{fmt.Errorf("%s: %s", clipPath(path), fmt.Sprintf(format, args...))}
}

// cannotEnforce unwinds the compiler to the innermost orNothing.
func cannotEnforce(path, format string, args ...any) {
	panic(refusal{unenforceable(path, format, args...)})
}

// enforceable runs work, and returns the error if that meets something unenforceable.
func enforceable(work func()) error {
	err := attempt(work)
	if err != nil && !errors.As(err, new(unenforceableError)) {
		panic(refusal{err})
	}
	return err
}

// orNothing runs fill, which builds r. If that cannot be enforced, r matches nothing.
func (r *rule) orNothing(fill func()) {
	if err := enforceable(fill); err != nil {
		r.omit(err)
	}
}

func (r *rule) omit(cause error) {
	r.start().edges, r.omitted = nil, cause
}

// omission returns why an unproductive rule is so, if the cause is a part that cannot be enforced.
func (r *rule) omission(seen map[*rule]bool) error {
	if r.productive || seen[r] {
		return nil
	}
	seen[r] = true
	cause := r.omitted
	for i := 0; cause == nil && i < len(r.requires); i++ {
		cause = r.requires[i].omission(seen)
	}
	return cause
}

// omitEmptied omits each array or map that has lost all that it could hold, since an
// empty one would pass for the model's answer. It reports whether it found any.
func (b *builder) omitEmptied() (found bool) {
	for _, r := range b.rules {
		if !r.productive || slices.ContainsFunc(r.contents, func(content *rule) bool { return content.productive }) {
			continue
		}
		for _, content := range r.contents {
			seen := map[*rule]bool{}
			if cause := content.omission(seen); cause != nil {
				r.omit(cause)
				found = true
			}
			b.spend(len(seen))
		}
	}
	return found
}

// firstOmission returns why the first part that is left out cannot be enforced, or nil.
func (b *builder) firstOmission() error {
	for _, r := range b.rules {
		if r.omitted != nil {
			return r.omitted
		}
	}
	return nil
}
