package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// sampleClicks replays the last week at an hour a second, and then keeps pace with the clock.
// Three users are on the site at any time, and each leaves after about ten clicks.
func sampleClicks(yield func(Click) bool) {
	var online [3]string
	for at := time.Now().Add(-7 * 24 * time.Hour); ; at = at.Add(30 * time.Second) {
		time.Sleep(max(time.Second/120, time.Until(at)))
		user := &online[rand.N(len(online))]
		if *user == "" || rand.N(10) == 0 {
			*user = fmt.Sprint("u", 100+rand.N(900))
		}
		if !yield(Click{User: *user, At: at}) {
			return
		}
	}
}
