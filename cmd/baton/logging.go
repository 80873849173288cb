package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/baton-serving/baton/internal/host/logqueue"
)

// startLogging returns the logger, which is also made the default, and reports the flags that have no effect.
func (f *commonFlags) startLogging() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level must be debug, info, warn or error, got %q", f.logLevel)
	}
	// Go ends a process that writes to a closed standard error, unless the signal is asked for.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: readable}
	switch f.logFormat {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(logqueue.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(logqueue.Stderr, options)))
	default:
		return nil, fmt.Errorf("--log-format must be text or json, got %q", f.logFormat)
	}
	for _, flag := range f.ignoredFlags {
		slog.Info("a vLLM flag has no effect", "flag", flag)
	}
	return slog.Default(), nil
}

// readable has JSON logs show durations and named numbers as text logs do.
func readable(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindDuration || kind == slog.KindAny {
		if text, ok := attr.Value.Any().(fmt.Stringer); ok {
			attr.Value = slog.StringValue(text.String())
		}
	}
	return attr
}

// progressOutput is where a server shows a download. A bar needs the terminal itself.
func progressOutput() io.Writer {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return os.Stderr
	}
	return logqueue.Stderr
}
