package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

var (
	sampleCustomers = map[string]Customer{"c1": {"DE"}, "c2": {"FR"}, "c3": {"JP"}}
	sampleProducts  = map[string]Product{"p1": {"flour", "s1"}, "p2": {"oats", "s1"}, "p3": {"honey", "s2"}}
	sampleSuppliers = map[string]Supplier{"s1": {"Old Mill"}, "s2": {"Hill Farm"}}
)

// sampleOrders makes two orders a second.
func sampleOrders(yield func(Order) bool) {
	for i := 1; ; i++ {
		o := Order{
			ID:         fmt.Sprint("o", i),
			CustomerID: fmt.Sprint("c", 1+rand.N(len(sampleCustomers))),
			ProductID:  fmt.Sprint("p", 1+rand.N(len(sampleProducts))),
		}
		if !yield(o) {
			return
		}
		time.Sleep(time.Second / 2)
	}
}
