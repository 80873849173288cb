// Package grammar says which tokens may come next in an output that must be
// JSON, fit a JSON Schema or a regular expression, or follow a frame of markers
// around free text and tool calls.
//
// The front end builds a Spec and calls Compile to refuse a bad one early. A
// worker compiles the same Spec and makes a Matcher for each sequence. At each
// step it samples among Allowed, and among its stop tokens if CanEnd, then calls
// Advance with any token but a stop token. A Matcher depends on its tokens alone,
// so advancing a new one through the output so far resumes a sequence anywhere.
//
// A part of a schema that cannot be enforced matches nothing, so outputs leave it out,
// and Compile fails only if they cannot. Grammar.Omission tells of such a part.
//
// Every allowed prefix can be completed. A Grammar and a Vocabulary are safe for
// concurrent use; a Matcher belongs to one sequence.
package grammar
