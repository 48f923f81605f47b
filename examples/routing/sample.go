package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// samplePayments makes three untidy payments a second. Of every ten, one is large and one is invalid.
func samplePayments(yield func(Payment) bool) {
	emails := []string{"ann@example.com", " Bob@Example.com", "CAT@EXAMPLE.COM "}
	currencies := []string{"EUR", "gbp", "Usd"}
	for i := 1; ; i++ {
		p := Payment{ID: fmt.Sprint("p", i), Email: emails[rand.N(len(emails))], Currency: currencies[i%len(currencies)], Cents: 1_00 + rand.N[int64](200_00)}
		switch i % 10 {
		case 4:
			p.Cents += 10_000_00
		case 6:
			p.Currency = "XXX"
		}
		if !yield(p) {
			return
		}
		time.Sleep(time.Second / 3)
	}
}
