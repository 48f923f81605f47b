package group

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafkatest"
)

// letters is a protocol whose tasks are bytes.
type letters struct{}

func (letters) Name() string                                          { return "letters" }
func (letters) Subscribe(owned []byte, _ int32) []byte                { return owned }
func (letters) Assign(m map[string][]byte) (map[string][]byte, error) { return m, nil }
func (letters) Parse(assignment []byte) ([]byte, error)               { return assignment, nil }

// round is what the coordinator does with one join.
type round struct {
	generation int32
	assignment string
}

// scripted is a member whose coordinator is the test.
type scripted struct {
	*Member[byte]
	t         *testing.T
	rounds    chan round
	claims    chan string
	heartbeat chan *kerr.Error
}

func newScripted(t *testing.T) *scripted {
	cluster, fake := kafkatest.Fake(t)
	s := &scripted{t: t, rounds: make(chan round, 1), claims: make(chan string, 1), heartbeat: make(chan *kerr.Error, 1)}
	var now round
	fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		switch resp := req.ResponseKind().(type) {
		case *kmsg.JoinGroupResponse:
			select {
			case now = <-s.rounds:
				resp.Generation, resp.MemberID, resp.LeaderID = now.generation, "me", "another"
				s.claims <- string(req.(*kmsg.JoinGroupRequest).Protocols[0].Metadata)
			default:
				resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			}
			return resp, nil, true
		case *kmsg.SyncGroupResponse:
			resp.MemberAssignment = []byte(now.assignment)
			return resp, nil, true
		case *kmsg.HeartbeatResponse:
			select {
			case err := <-s.heartbeat:
				resp.ErrorCode = err.Code
			default:
			}
			return resp, nil, true
		}
		return nil, nil, false
	})
	s.Member = NewMember(Config[byte]{
		Client: cluster.Client, Group: "g", SessionTimeout: 100 * time.Millisecond, Protocol: letters{}, Log: slog.New(slog.DiscardHandler), Changed: func() {},
	})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return s
}

// joins plays one generation, in which the member must claim the given tasks, and returns its term.
func (s *scripted) joins(generation int32, claims, assignment string) (term uint64) {
	s.t.Helper()
	s.rounds <- round{generation, assignment}
	kafkatest.Eventually(s.t, "the member to join", func() bool { return len(s.claims) > 0 })
	if got := string(slices.Sorted(slices.Values([]byte(<-s.claims)))); got != claims {
		s.t.Fatalf("in generation %d it claims %q, want %q", generation, got, claims)
	}
	kafkatest.Eventually(s.t, "the assignment", func() bool {
		var run []byte
		term, run, _ = s.Assignment()
		lease, ok := s.Lease(term)
		return ok && lease.Generation == generation && string(run) == assignment
	})
	return term
}

func TestRevokedTaskIsClaimedUntilItIsReleased(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	term := s.joins(1, "", "ab")
	s.heartbeat <- kerr.RebalanceInProgress
	s.joins(2, "ab", "a")
	s.heartbeat <- kerr.RebalanceInProgress
	s.joins(3, "ab", "a")
	if _, _, revoked := s.Assignment(); string(revoked) != "b" {
		t.Fatalf("%q is revoked, want b", revoked)
	}
	s.Release(term, []byte("b"))
	if s.joins(4, "a", "a") != term || !s.Confirm(t.Context(), term) {
		t.Error("the term has ended")
	}
}

func TestForgottenMemberLosesItsLease(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	term := s.joins(1, "", "ab")
	s.heartbeat <- kerr.UnknownMemberID
	if s.Confirm(t.Context(), term) {
		t.Error("the term is confirmed")
	}
	s.joins(2, "", "ab")
	if _, ok := s.Lease(term); ok {
		t.Error("the old term can still commit")
	}
}

func TestMissedGenerationEndsTheTermAndHandsOnItsTasks(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	term := s.joins(1, "", "ab")
	s.heartbeat <- kerr.RebalanceInProgress
	if s.joins(3, "ab", "a") == term {
		t.Error("the term has outlasted a generation that it missed")
	}
	// The leader has withheld b from its next owner, and waits for a join without it.
	s.joins(4, "a", "a")
}
