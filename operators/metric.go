package operators

import "fmt"

// Counter is a [Processor]'s series of the metric millrace_user_total.
type Counter[K comparable] struct{ part[K, func(float64)] }

// Counter declares a counter. Its name becomes a label of the metric.
func (p Processor[K, T]) Counter(name string) Counter[K] {
	p.declare("counter", name)
	return Counter[K]{newPart(p.processor, "counter", name, func(c *Context[K]) *func(float64) { return new(c.task.Counter(name)) })}
}

// Add adds a number that is not negative. It shows once the record's results are
// committed, so a record that is processed again counts once.
func (h Counter[K]) Add(c *Context[K], delta float64) {
	switch add := h.in(c); {
	case add == nil:
	case delta >= 0:
		(*add)(delta)
	default:
		c.ok(fmt.Errorf("%s can only grow, and was given %v: use a Gauge", h.label, delta))
	}
}

// Gauge is a [Processor]'s series of the metric millrace_user_gauge. Each task has
// a value of its own, which starts at zero wherever the task starts.
type Gauge[K comparable] struct{ part[K, func(float64)] }

// Gauge declares a gauge. Its name becomes a label of the metric.
func (p Processor[K, T]) Gauge(name string) Gauge[K] {
	p.declare("gauge", name)
	return Gauge[K]{newPart(p.processor, "gauge", name, func(c *Context[K]) *func(float64) { return new(c.task.Gauge(name)) })}
}

// Set replaces the task's value.
func (h Gauge[K]) Set(c *Context[K], value float64) {
	if set := h.in(c); set != nil {
		(*set)(value)
	}
}
