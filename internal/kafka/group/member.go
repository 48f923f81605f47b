// Package group keeps one member in a consumer group, on the classic protocol,
// and holds its lease on the tasks that it was assigned.
//
// It sends the four requests of the protocol itself. franz-go's group consumer
// assigns partitions where we assign tasks, fetches from group offsets where the
// checkpoint decides, and keeps its assignment when the coordinator has forgotten
// its member id, which would let a former owner commit.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafka/outage"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// Protocol says what the members tell each other. T is a task.
type Protocol[T comparable] interface {
	Name() string
	// Subscribe returns a member's metadata.
	Subscribe(owned []T, generation int32) []byte
	// Assign runs on the leader, from metadata to assignments by member id. It
	// must not give a task to one member while another owns it.
	Assign(members map[string][]byte) (map[string][]byte, error)
	Parse(assignment []byte) ([]T, error)
}

// Config describes a member.
type Config[T comparable] struct {
	Client         *kgo.Client
	Group          string
	SessionTimeout time.Duration
	Protocol       Protocol[T]
	Log            *slog.Logger
	// Changed is called when Assignment may give another answer. It must not block.
	Changed func()
}

// Lease is the right to commit for the tasks held in one term.
//
// The coordinator checks a commit's member id and generation, but not whether
// the member owns what it commits. So the member answers for that: a term lasts
// while it has taken part in every generation under one id, claiming its tasks
// each time. Work done in one term may commit under any generation of that term,
// and under no other.
type Lease struct {
	Term       uint64
	MemberID   string
	Generation int32
}

// Member is one member of a group. It is safe for concurrent use.
type Member[T comparable] struct {
	cfg    Config[T]
	rejoin chan struct{}

	mu       sync.Mutex
	lease    Lease
	owned    []T       // claimed until released
	assigned []T       // a subset of owned
	heardAt  time.Time // when the last request that the coordinator accepted was sent
}

// NewMember returns a member that joins once it runs.
func NewMember[T comparable](cfg Config[T]) *Member[T] {
	return &Member[T]{cfg: cfg, rejoin: make(chan struct{}, 1), lease: Lease{Generation: -1}}
}

// Assignment returns the tasks to run, and those to stop and Release. If the
// term has changed, all tasks of the earlier one are lost.
func (m *Member[T]) Assignment() (term uint64, run, revoked []T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lease.Term, slices.Clone(m.assigned), without(m.owned, m.assigned)
}

// Release gives up tasks that have committed for the last time, and starts the
// rebalance that hands them on.
func (m *Member[T]) Release(term uint64, tasks []T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if term != m.lease.Term {
		return
	}
	// They may have been assigned to us again meanwhile, but cannot run unclaimed.
	m.owned, m.assigned = without(m.owned, tasks), without(m.assigned, tasks)
	m.joinAgain()
}

func (m *Member[T]) joinAgain() {
	select {
	case m.rejoin <- struct{}{}:
	default:
	}
}

// Lease returns the current lease, if the term still lasts.
func (m *Member[T]) Lease(term uint64) (Lease, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lease, m.lease.Term == term && m.lease.Generation >= 0
}

// InTouch reports whether the coordinator has confirmed the membership within the session timeout.
func (m *Member[T]) InTouch() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.heardAt) < m.cfg.SessionTimeout
}

// Confirm waits for the coordinator's next word, and reports whether the term
// has lasted until now. It reports false if ctx ends first.
//
// A member that was replaced without knowing it finds its tasks' topics moved on
// by their new owner. That looks like damage, and is none.
func (m *Member[T]) Confirm(ctx context.Context, term uint64) bool {
	for asked := time.Now(); outage.Sleep(ctx, 10*time.Millisecond); {
		var lasts, heard bool
		m.update(func() { lasts, heard = m.lease.Term == term, m.heardAt.After(asked) })
		if !lasts || heard {
			return lasts
		}
	}
	return false
}

func without[T comparable](list, drop []T) []T {
	dropped := make(map[T]bool, len(drop))
	for _, t := range drop {
		dropped[t] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(t T) bool { return dropped[t] })
}

func (m *Member[T]) update(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// endTerm forgets every task. Only the goroutine in Run writes the lease, so it
// reads it without the lock.
func (m *Member[T]) endTerm(memberID string) {
	m.update(func() {
		m.lease = Lease{Term: m.lease.Term + 1, MemberID: memberID, Generation: -1}
		m.owned, m.assigned, m.heardAt = nil, nil, time.Time{}
	})
	m.cfg.Changed()
}

// Run keeps the membership alive until ctx ends or a broker refuses it. The term
// ends with it, so that no commit waits for a generation that will never come.
func (m *Member[T]) Run(ctx context.Context) error {
	defer func() { m.endTerm(m.lease.MemberID) }()
	report := outage.Reporter(m.cfg.Log, "keep the group membership")
	for ctx.Err() == nil {
		err := outage.Retry(ctx, report, func() error { return m.join(ctx) })
		if err == nil {
			err = outage.Retry(ctx, report, func() error { return m.heartbeat(ctx) })
		}
		switch {
		case ctx.Err() != nil, err == nil, errors.Is(err, kerr.RebalanceInProgress), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.MemberIDRequired):
		case errors.Is(err, kerr.UnknownMemberID):
			m.endTerm("")
		case errors.Is(err, kerr.InconsistentGroupProtocol):
			return fmt.Errorf("join group %s: another kind of consumer uses it: choose another application id: %w", m.cfg.Group, err)
		case errors.Is(err, kerr.InvalidSessionTimeout):
			return fmt.Errorf("join group %s: session-timeout %v is outside the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms: %w", m.cfg.Group, m.cfg.SessionTimeout, err)
		default:
			return fmt.Errorf("join group %s: %w", m.cfg.Group, topics.Explain(err))
		}
	}
	return nil
}

// Leave tells the coordinator that the member is gone. Call it after Run has returned.
func (m *Member[T]) Leave(ctx context.Context) error {
	id := m.lease.MemberID
	if id == "" {
		return nil
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID, req.Members = m.cfg.Group, id, []kmsg.LeaveGroupRequestMember{{MemberID: id}}
	_, err := req.RequestWith(ctx, m.cfg.Client)
	return err
}
