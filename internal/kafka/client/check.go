package client

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// patience holds the time limits of Check.
type patience struct {
	total    time.Duration // for the whole check
	retry    time.Duration // for an address where a broker may still be starting
	attempt  time.Duration // for one connection, login and request
	followUp time.Duration // for a question that tells two causes apart, or a straggler
}

var defaultPatience = patience{
	total:    9500 * time.Millisecond,
	retry:    3 * time.Second,
	attempt:  5 * time.Second,
	followUp: 1500 * time.Millisecond,
}

// Check reaches the cluster and logs in, first at a seed and then at the
// addresses that the brokers advertise. It returns within ten seconds. Its error
// names one cause and the fix.
//
// One seed and one advertised address must work. Other brokers may be down,
// which must not keep an instance from starting, so they only earn a warning.
func (f *Factory) Check(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, f.patience.total)
	defer cancel()
	err := f.check(limited)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (f *Factory) check(ctx context.Context) error {
	seed, _ := f.survey(ctx, f.seeds, 0)
	if seed.err != nil {
		return fmt.Errorf("cannot use Kafka at %s: %w", seed.addr, seed.err)
	}
	var advertised []string
	for _, broker := range seed.cluster.Brokers {
		advertised = append(advertised, net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
	}
	best, failed := f.survey(ctx, advertised, f.patience.followUp)
	switch {
	case best.err == nil && !reflect.DeepEqual(best.cluster.ClusterID, seed.cluster.ClusterID):
		return fmt.Errorf("reached Kafka at %s, but it advertises %s, where another cluster answers; correct the broker's advertised.listeners", seed.addr, best.addr)
	case best.err == nil:
		for _, v := range failed {
			f.log.Warn("a Kafka broker cannot be used; it is down, or its advertised.listeners is wrong", "address", v.addr, "error", v.err)
		}
		return nil
	case best.kind == absent:
		return fmt.Errorf("reached Kafka at %s, but it advertises %s, which cannot be reached (%w); set the broker's advertised.listeners to an address that this machine can reach",
			seed.addr, best.addr, best.cause)
	default:
		return fmt.Errorf("reached Kafka at %s, but cannot use %s, which it advertises: %w", seed.addr, best.addr, best.err)
	}
}

// A verdict is what trying one address showed.
type verdict struct {
	addr    string
	kind    verdictKind
	cluster *kmsg.MetadataResponse // if it worked
	err     error                  // otherwise: what is wrong, and the fix
	cause   error                  // what the network said, if absent
}

// Kinds are ordered by how much they tell.
type verdictKind int

const (
	absent   verdictKind = iota // nothing answers; worth trying again
	unready                     // something answers, but not yet as a broker; worth trying again
	mismatch                    // wrong at this address
	denied                      // wrong at every address
	works
)

// survey tries addrs at the same time, and returns the most telling verdict and
// the failures. Once an address works, the others get grace to finish.
func (f *Factory) survey(ctx context.Context, addrs []string, grace time.Duration) (best verdict, failed []verdict) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	verdicts := make(chan verdict)
	for _, addr := range addrs {
		go func() { verdicts <- f.insist(ctx, addr) }()
	}
	for i := range addrs {
		v := <-verdicts
		if i == 0 || v.kind > best.kind {
			best = v
		}
		switch v.kind {
		case works:
			time.AfterFunc(grace, cancel)
			continue
		case denied:
			cancel()
		}
		failed = append(failed, v)
	}
	return best, failed
}

// insist tries addr until the verdict is one that waiting cannot change.
func (f *Factory) insist(ctx context.Context, addr string) verdict {
	giveUp := time.Now().Add(f.patience.retry)
	v := f.diagnose(ctx, addr)
	for v.kind < mismatch && time.Now().Before(giveUp) {
		select {
		case <-ctx.Done():
			return v
		case <-time.After(f.patience.retry / 15):
		}
		if next := f.diagnose(ctx, addr); ctx.Err() == nil || next.kind > v.kind {
			v = next
		}
	}
	return v
}
