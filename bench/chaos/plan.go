package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// kind names a fault. For a link it names the link and what goes wrong, as in "kv cut".
type kind string

const (
	kill         kind = "kill"
	pause        kind = "pause"
	freeze       kind = "freeze"
	drain        kind = "drain"
	drainTimeout kind = "drain timeout"
	switchRole   kind = "role switch"
	cordon       kind = "cordon"
	// killLender kills a worker while a peer fetches from it.
	killLender kind = "lender kill"
	// outage kills every worker at once.
	outage kind = "outage"
	// massKill and massFreeze take all workers but one at once.
	massKill   kind = "mass kill"
	massFreeze kind = "mass freeze"
	// pauseHost stops every server at once.
	pauseHost   kind = "host pause"
	smallWorker kind = "small worker"
	blockLog    kind = "log blocked"
	closeLog    kind = "log closed"
	killProxy   kind = "proxy kill"
	drainProxy  kind = "proxy drain"
	pauseProxy  kind = "proxy pause"
)

// The links.
const (
	kvLink        = "kv"
	grpcLink      = "grpc"
	discoveryLink = "discovery"
)

// kinds lists what a run must have. With no key only KV has a check against corruption.
func kinds(keyless bool) []kind {
	all := []kind{
		kill, killLender, pause, freeze, drain, drainTimeout, switchRole, cordon, outage, massKill, massFreeze,
		pauseHost, smallWorker, blockLog, closeLog, killProxy, drainProxy, pauseProxy,
	}
	for _, link := range []string{kvLink, grpcLink, discoveryLink} {
		for _, h := range []linkFault{cut, blackhole, delay, corrupt} {
			if h != corrupt || link == kvLink || !keyless {
				all = append(all, kind(link+" "+string(h)))
			}
		}
	}
	return all
}

// link is empty unless the fault is a link's.
func (k kind) link() (string, linkFault) {
	if link, h, _ := strings.Cut(string(k), " "); link == kvLink || link == grpcLink || link == discoveryLink {
		return link, linkFault(h)
	}
	return "", unharmed
}

func (k kind) ofProxy() bool { return k == killProxy || k == drainProxy || k == pauseProxy }

func (k kind) endsProcess() bool {
	return slices.Contains([]kind{kill, killLender, drain, drainTimeout, outage, massKill, closeLog, killProxy, drainProxy}, k)
}

// endsOriginalWorkers reports whether the fault kills too many workers to spare any.
func (k kind) endsOriginalWorkers() bool { return k == outage || k == massKill }

// disablesWorker reports whether a proxy may be unable to use the fault's targets.
func (k kind) disablesWorker() bool {
	link, h := k.link()
	return (link == grpcLink && h != delay) || slices.Contains([]kind{kill, killLender, freeze, drain, drainTimeout, cordon, outage, massKill, massFreeze, closeLog}, k)
}

// fault is a line of the plan and, once it has run, of the fault log.
type fault struct {
	Kind    kind     `json:"kind"`
	Targets []string `json:"targets"`
	// Start is just before the fault, and End when the proxies were seen to have recovered.
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	// Hit says that the target had work in flight, and on a link that traffic was affected.
	Hit bool `json:"hit"`

	// gap comes before the fault, hold is how long the fault lasts, and seed decides the rest.
	gap, hold time.Duration
	seed      uint64
}

// claims are what no other fault may have meanwhile.
func (f fault) claims() []string {
	if link, _ := f.Kind.link(); link == kvLink || link == discoveryLink {
		return []string{f.Targets[0] + " " + link}
	}
	if f.Kind == killLender {
		return []string{f.Targets[0], f.Targets[0] + " " + kvLink}
	}
	return f.Targets
}

// planner draws faults from a seed.
type planner struct {
	random *rand.Rand
	kinds  []kind
	// spared are the veterans, which live on so that leaks can add up in them.
	spared []string
	// recent are the last targets, which are likely to be still taken.
	recent []string
}

func newPlanner(seed uint64, keyless bool) *planner {
	return &planner{random: rand.New(rand.NewPCG(seed, 2)), kinds: kinds(keyless)}
}

// plan deals count faults from shuffled decks of every kind. Any process may be
// ended until the one outage, which comes after a quarter of them. Until then
// every tenth fault is a mass kill.
func (p *planner) plan(count int) (faults []fault) {
	var deck []kind
	for len(faults) < count {
		if len(faults) == count/4 {
			faults = append(faults, p.draw(outage))
			p.spared = []string{workerNames[0], workerNames[1], proxyNames[p.random.IntN(len(proxyNames))]}
			continue
		}
		if len(faults) < count/4 && len(faults)%10 == 1 {
			faults = append(faults, p.draw(massKill))
			continue
		}
		if len(deck) == 0 {
			deck = append(slices.DeleteFunc(slices.Clone(p.kinds), kind.endsOriginalWorkers), kill, switchRole)
			p.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		faults, deck = append(faults, p.draw(deck[0])), deck[1:]
	}
	return faults
}

func (p *planner) draw(k kind) fault {
	f := fault{
		Kind: k, Targets: workerNames, seed: p.random.Uint64(),
		gap: between(p.random, 0, 1500*time.Millisecond), hold: between(p.random, 100*time.Millisecond, 1500*time.Millisecond),
	}
	switch link, h := k.link(); {
	case k == outage:
		return f
	case k == massKill || k == massFreeze:
		survivor := p.random.IntN(len(workerNames))
		f.Targets = slices.Delete(slices.Clone(workerNames), survivor, survivor+1)
		return f
	case k == pauseHost:
		f.Targets = slices.Concat(workerNames, proxyNames)
		f.hold += 10 * time.Second // past the deadlines on peers
		return f
	case k == smallWorker:
		f.Targets = proxyNames[:1] // which it registers with
		return f
	case link == discoveryLink:
		f.hold += time.Second // a heartbeat
	case link == kvLink && h == blackhole && p.random.IntN(3) == 0:
		f.hold += 10 * time.Second // decode gives up on prefill
	case (h == blackhole || k == pauseProxy) && p.random.IntN(2) == 0:
		f.hold += 3500 * time.Millisecond // a proxy gives up on a worker
	}
	f.Targets = []string{p.pickTarget(k)}
	return f
}

func (p *planner) pickTarget(k kind) string {
	link, _ := k.link()
	candidates := slices.Clone(workerNames)
	switch {
	case k.ofProxy():
		candidates = slices.Clone(proxyNames)
	case k == blockLog:
		candidates = append(candidates, proxyNames...)
	case k == killLender:
		candidates = []string{workerNames[1], workerNames[3]} // decode has the last answer
	case link == kvLink:
		candidates = []string{workerNames[0], workerNames[2]} // decode dials prefill
	}
	if k.endsProcess() {
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return slices.Contains(p.spared, name) })
	}
	p.random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	target := candidates[max(0, slices.IndexFunc(candidates, func(name string) bool { return !slices.Contains(p.recent, name) }))]
	if !k.ofProxy() && link != kvLink && link != discoveryLink {
		p.recent = append(p.recent[max(0, len(p.recent)-1):], target)
	}
	return target
}
