package group

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-stream/millrace/internal/kafka/outage"
)

// protocolType makes the usual tools show the group's assignment and lag.
const protocolType = "consumer"

// join takes part in one generation.
func (m *Member[T]) join(ctx context.Context) error {
	var claims []T
	m.update(func() {
		claims = slices.Clone(m.owned)
		select {
		case <-m.rejoin: // these claims cover it
		default:
		}
	})
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.ProtocolType = m.cfg.Group, m.lease.MemberID, protocolType
	req.SessionTimeoutMillis = int32(m.cfg.SessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = 2 * req.SessionTimeoutMillis // rejoining never waits for a task
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: m.cfg.Protocol.Name(), Metadata: m.cfg.Protocol.Subscribe(claims, m.lease.Generation)}}
	resp, err := req.RequestWith(ctx, m.cfg.Client)
	if err != nil {
		return err
	}
	if resp.ErrorCode == kerr.MemberIDRequired.Code {
		m.endTerm(resp.MemberID)
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	if len(claims) > 0 && (resp.MemberID != m.lease.MemberID || resp.Generation > m.lease.Generation+1) {
		// Another member may have run our tasks in the generation that we missed.
		m.endTerm(resp.MemberID)
		// The leader withholds from others what we have claimed, and we will never release it.
		m.joinAgain()
	}
	m.update(func() { m.lease.MemberID, m.lease.Generation = resp.MemberID, resp.Generation })
	return m.sync(ctx, resp)
}

func (m *Member[T]) sync(ctx context.Context, joined *kmsg.JoinGroupResponse) error {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.Generation = m.cfg.Group, joined.MemberID, joined.Generation
	req.ProtocolType, req.Protocol = kmsg.StringPtr(protocolType), joined.Protocol
	if joined.LeaderID == joined.MemberID {
		members := map[string][]byte{}
		for _, member := range joined.Members {
			members[member.MemberID] = member.ProtocolMetadata
		}
		assignments, err := m.cfg.Protocol.Assign(members)
		if err != nil {
			return outage.Permanent{Err: err}
		}
		for id, a := range assignments {
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: a})
		}
	}
	sent := time.Now()
	resp, err := req.RequestWith(ctx, m.cfg.Client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return err
	}
	tasks, err := m.cfg.Protocol.Parse(resp.MemberAssignment)
	if err != nil {
		return outage.Permanent{Err: err}
	}
	m.update(func() {
		m.owned, m.assigned, m.heardAt = append(without(m.owned, tasks), tasks...), tasks, sent
	})
	m.cfg.Changed()
	return nil
}

// heartbeat returns nil when the member wants to rejoin. Frequent heartbeats
// keep rebalances short, since they are how members hear of one.
func (m *Member[T]) heartbeat(ctx context.Context) error {
	tick := time.NewTicker(min(300*time.Millisecond, m.cfg.SessionTimeout/5))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.rejoin:
			return nil
		case <-tick.C:
		}
		req := kmsg.NewPtrHeartbeatRequest()
		req.Group, req.MemberID, req.Generation = m.cfg.Group, m.lease.MemberID, m.lease.Generation
		sent := time.Now()
		resp, err := req.RequestWith(ctx, m.cfg.Client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return err
		}
		m.update(func() { m.heardAt = sent })
	}
}
