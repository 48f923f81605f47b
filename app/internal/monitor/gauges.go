package monitor

import (
	"github.com/millrace-stream/millrace/app/internal/metrics"
	"github.com/millrace-stream/millrace/internal/record"
)

// Gauges returns the instance's current figures. It may be called from any goroutine.
func (m *Monitor) Gauges() (g metrics.Gauges) {
	ends := *m.ends.Load()
	g.Lag, g.Watermarks = map[metrics.Place]int64{}, map[metrics.Place]int64{}
	g.Own = map[metrics.Own]float64{}
	for _, s := range m.slots {
		status := s.Status()
		g.Running += len(status.Tasks)
		g.Restoring += status.Restoring
		g.MemoryBytes += uint64(status.StateBytes)
		for _, t := range status.Tasks {
			if t.Watermark > record.Loaded && t.Watermark < record.Ended {
				g.Watermarks[metrics.Place{Name: t.Stage, Index: t.Index}] = t.Watermark
			}
			for _, own := range t.Gauges {
				g.Own[metrics.Own{Operator: own.Operator, Name: own.Name, Place: metrics.Place{Name: t.Stage, Index: t.Index}}] += own.Value
			}
			for _, in := range t.Inputs {
				if end, ok := ends[in.Partition]; ok {
					g.Lag[metrics.Place{Name: in.Partition.Topic, Index: in.Partition.Index}] = max(0, end-in.Committed)
				}
			}
		}
	}
	if m.db != nil {
		g.DiskBytes = m.db.DiskBytes()
	}
	return g
}
