package main

import (
	"math/rand/v2"
	"time"
)

// sampleOrders replays the last hour at a minute a second, and then keeps pace with the clock.
func sampleOrders(yield func(Order) bool) {
	shops := []string{"bakery", "books", "florist"}
	for at := time.Now().Add(-time.Hour); ; at = at.Add(time.Second) {
		time.Sleep(max(time.Second/60, time.Until(at)))
		if !yield(Order{Shop: shops[rand.N(len(shops))], Cents: 100 + rand.N[int64](5000), At: at}) {
			return
		}
	}
}
