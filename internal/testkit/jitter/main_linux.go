// Command jitter runs a command while it pauses random threads of the command's
// own processes, as a busy host now and then does. A test that depends on the
// usual order of two unrelated events then fails far more often.
package main

import (
	"errors"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

const (
	roundTime = 30 * time.Millisecond
	// longEnough is a run that cannot have gone without a pause by chance.
	longEnough = 5 * time.Second
)

func main() {
	share := flag.Float64("share", 0.4, "how long a thread is paused, as a share of the time that it is left alone")
	longest := flag.Duration("longest", 60*time.Millisecond, "the longest pause")
	flag.Parse()
	if flag.NArg() == 0 || *share <= 0 || *share > 1 || *longest <= 0 {
		log.Fatal("usage: jitter [-share 0..1] [-longest DURATION] COMMAND [ARG...]")
	}
	// The shell is never paused: waiting for a pause of our own child would take its exit status.
	shell := exec.Command("sh", append([]string{"-c", `"$@"; exit $?`, "sh"}, flag.Args()...)...)
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := shell.Start(); err != nil {
		log.Fatal(err)
	}
	var pauses atomic.Int64
	started := time.Now()
	go pauseThreads(shell.Process.Pid, *share, *longest, &pauses)
	var exit *exec.ExitError
	if err := shell.Wait(); errors.As(err, &exit) {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
	if pauses.Load() == 0 && time.Since(started) > longEnough {
		log.Fatal("jitter paused no thread, so the run shows nothing; is ptrace allowed here?")
	}
}

// pauseThreads pauses the threads below root for as long as this program runs.
func pauseThreads(root int, share float64, longest time.Duration, pauses *atomic.Int64) {
	// A pause lasts half of longest on average.
	chance := share * float64(roundTime) / float64(longest/2)
	var paused sync.Map
	for range time.Tick(roundTime) {
		for _, thread := range threadsBelow(root) {
			if rand.Float64() >= chance {
				continue
			}
			if _, already := paused.LoadOrStore(thread, true); !already {
				go func() {
					defer paused.Delete(thread)
					if pause(thread, rand.N(longest)) == nil {
						pauses.Add(1)
					}
				}()
			}
		}
	}
}
