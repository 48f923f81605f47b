package main

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-stream/millrace/bench/orders"
)

// etl maps billable orders to sales.
type etl struct {
	sale orders.Sale // a field, so that encoding it does not allocate
}

func (j *etl) process(o *orders.Order, r *kgo.Record, out *epoch) error {
	if !orders.Billable(*o) {
		return nil
	}
	j.sale = orders.ToSale(*o)
	return out.add(r.Key, &j.sale, r.Timestamp)
}

func (*etl) endPoll(*epoch) error { return nil }
