package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// The tiers are small enough to evict all the time, and for a conversation's next turn to be in either.
const hostTierGiB, diskTierGiB = "0.004", "0.06"

// tierFolder is shared by the workers that start in one role. What the other role computed must come from a peer.
func (c *cluster) tierFolder(w *server) string { return filepath.Join(c.rig.Logs, "kv-"+w.role) }

func (c *cluster) tierArgs(w *server) []string {
	return []string{"--kv-offloading-size", hostTierGiB, "--kv-offloading-dir", c.tierFolder(w), "--kv-offloading-dir-size", diskTierGiB}
}

// diskFaults counts what was done to the disks. It needs no recovery, so it goes on beside the plan.
type diskFaults struct {
	FilesDamaged int `json:"files_damaged"`
	TimesFull    int `json:"times_full"`
}

// faultDisks damages files and fills disks until ctx ends.
func (c *cluster) faultDisks(ctx context.Context, seed uint64) (done diskFaults, err error) {
	const pause, fullOneIn = 200 * time.Millisecond, 25
	random := rand.New(rand.NewPCG(seed, 3))
	for err == nil && rig.Sleep(ctx, pause) {
		w := c.workers[random.IntN(len(c.workers))]
		if random.IntN(fullOneIn) == 0 {
			err = fillDisk(ctx, w.process.Load(), random)
			done.TimesFull++
			continue
		}
		err = damageFile(c.tierFolder(w), random)
		if err == nil {
			done.FilesDamaged++
		} else if errors.Is(err, fs.ErrNotExist) { // it has been evicted
			err = nil
		}
	}
	return done, err
}

// fillDisk has a worker's writes break off for a while, by a limit on the size of its files. That needs no privilege, and fills no real disk.
func fillDisk(ctx context.Context, p *rig.Process, random *rand.Rand) error {
	limit := func(to, before *unix.Rlimit) error {
		if !p.Running() {
			return nil
		}
		if err := unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, to, before); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("limiting the files of %s: %w", p.Name, err)
		}
		return nil
	}
	var usual unix.Rlimit
	if err := limit(nil, &usual); err != nil {
		return err
	}
	err := limit(&unix.Rlimit{Cur: random.Uint64N(64 << 10), Max: usual.Max}, nil)
	rig.Sleep(ctx, between(random, 200*time.Millisecond, 1500*time.Millisecond))
	return errors.Join(err, limit(&usual, nil))
}

// damageFile picks one of the files that were used last, since those are read soonest.
func damageFile(folder string, random *rand.Rand) error {
	const recent = 16
	paths, _ := filepath.Glob(filepath.Join(folder, "*", "*.kv")) // the pattern is well formed
	if len(paths) == 0 {
		return fs.ErrNotExist
	}
	used := map[string]time.Time{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			used[path] = info.ModTime()
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return used[b].Compare(used[a]) })
	file, err := os.OpenFile(paths[random.IntN(min(recent, len(paths)))], os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := os.ReadFile(file.Name())
	if err != nil || len(data) == 0 {
		return errors.Join(err, fs.ErrNotExist)
	}
	switch at := random.IntN(len(data)); random.IntN(4) {
	case 0:
		return file.Truncate(int64(at))
	case 1: // another file's blocks, which are whole but foreign
		if data, err = os.ReadFile(paths[random.IntN(len(paths))]); err == nil {
			_, err = file.WriteAt(data, 0)
		}
	default:
		_, err = file.WriteAt([]byte{data[at] ^ 1<<random.IntN(8)}, int64(at))
	}
	return err
}

// killLender kills a worker while a peer fetches from it. The KV link is held first, since a fetch is over in milliseconds.
// So that a fetch comes, the worker alone is given a conversation's first turn, and then a proxy the second.
func (s *injector) killLender(ctx context.Context, f *fault, w *server) error {
	const lendTime = 3 * time.Second
	process := w.process.Load()
	first, salt := s.load.cases[crowdCase+1], fmt.Sprint("lent-", f.seed)
	body := maps.Clone(first.body)
	body["cache_salt"] = salt
	priming, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	if answer := (rig.Call{URL: "http://" + w.http, Body: body}).Ask(priming); answer.Err != nil {
		return fmt.Errorf("%s does not answer by itself: %w", w.name, answer.Err)
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	w.kv.inject(blackhole, f.seed)
	asking.Go(func() { s.load.send(ctx, s.load.sent.Add(1), &turn{first.next, salt}) })
	f.Hit = s.awaitMetrics(ctx, process, lendTime, func(series clusterapi.Series) bool { return series.Sum("baton_kv_lends_in_flight") > 0 })
	f.Start = time.Since(s.began)
	process.Kill()
	w.kv.restore(true)
	return s.start(ctx, w)
}
