// Package jsonpipe owns how a benchmark talks to its child process. The child prints
// one line of JSON when it is ready, answers each line on its input with another,
// and ends when its input does. bench/baton_side.py is the parent's side in Python.
package jsonpipe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

// Serve is the child's side.
func Serve[Question, Answer any](greeting any, answer func(Question) (Answer, error)) error {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for reply := greeting; ; {
		var question Question
		if err := out.Encode(reply); err != nil {
			return err
		}
		err := in.Decode(&question)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			reply, err = answer(question)
		}
		if err != nil {
			return err
		}
	}
}

// Child is the parent's side. It is safe for concurrent use.
type Child struct {
	Cmd *exec.Cmd

	mu      sync.Mutex
	input   io.WriteCloser
	answers *json.Decoder
}

// Start runs cmd, and returns once it has read the child's greeting.
func Start(cmd *exec.Cmd, greeting any) (*Child, error) {
	cmd.Stderr = os.Stderr
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	c := &Child{Cmd: cmd, input: input, answers: json.NewDecoder(output)}
	if err := c.answers.Decode(greeting); err != nil {
		return nil, fmt.Errorf("the child process did not start: %w", errors.Join(err, c.Close()))
	}
	return c, nil
}

// Ask sends a question and reads its answer.
func (c *Child) Ask(question, answer any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := json.NewEncoder(c.input).Encode(question); err != nil {
		return fmt.Errorf("the child process does not listen: %w", err)
	}
	if err := c.answers.Decode(answer); err != nil {
		return fmt.Errorf("the child process does not answer: %w", err)
	}
	return nil
}

// Close waits for the child to end.
func (c *Child) Close() error { return errors.Join(c.input.Close(), c.Cmd.Wait()) }
