package monitor

import (
	"context"

	"github.com/millrace-stream/millrace/app/internal/slot"
	"github.com/millrace-stream/millrace/internal/kafka/topics"
)

// findGaps looks at the source partitions that stand still before their end.
//
// A task's position moves with the records and markers that it is given. If
// compaction has removed the last of them, it would never reach the end: a table
// would never be loaded, and a partition never idle.
func (m *Monitor) findGaps(ctx context.Context) error {
	ends, standing := *m.ends.Load(), topics.Offsets{}
	m.gaps = map[topics.Partition]slot.Gap{}
	for p, in := range m.inputs() {
		if !in.Source || in.Committed >= ends[p] {
			continue
		}
		standing[p] = in.Committed
		if at, stood := m.standing[p]; !stood || at != in.Committed || p.Index >= m.Job.Topics[p.Topic].Partitions {
			continue
		}
		log := m.admin.Log(m.Job.Topics[p.Topic], p.Index, in.Committed)
		// An error is for the slot's own fetch to meet and explain.
		if records, err := log.Fetch(ctx, 64<<10); err == nil && len(records) == 0 && log.Next > in.Committed {
			m.gaps[p] = slot.Gap{From: in.Committed, To: log.Next}
		}
	}
	m.standing = standing
	return nil
}
