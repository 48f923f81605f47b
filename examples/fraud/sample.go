package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

var sampleRules = map[string]Rule{"fuel": {MaxCents: 200_00}, "groceries": {MaxCents: 400_00}}

// sampleCharges makes ten charges a second. Of every twenty, two deserve an alert.
func sampleCharges(yield func(Charge) bool) {
	categories := []string{"fuel", "groceries", "electronics"}
	for i := 0; ; i++ {
		x := Charge{
			Card: fmt.Sprint("card-", 1000+rand.N(9000)), Category: categories[rand.N(len(categories))],
			Cents: 5_00 + rand.N[int64](100_00), At: time.Now().UTC().Truncate(time.Millisecond),
		}
		stolen := fmt.Sprint("card-", 1000+i/20%9000)
		switch i % 20 {
		case 0:
			x.Card, x.Cents = stolen, 10
		case 8:
			x.Category, x.Cents = "fuel", x.Cents+200_00
		case 18:
			x.Card, x.Category, x.Cents = stolen, "electronics", x.Cents+800_00
		}
		if !yield(x) {
			return
		}
		time.Sleep(time.Second / 10)
	}
}
