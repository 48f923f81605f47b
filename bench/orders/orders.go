// Package orders holds the records and the logic that the benchmark's Go jobs
// share, so that they differ only in the machinery around them.
package orders

import "time"

const (
	// Window is the size of the window workload's tumbling windows.
	Window = time.Minute
	// Disorder is how far behind its partition's newest order an order may be
	// and still be counted.
	Disorder = 5 * time.Second
)

// Order is an input record, about 200 bytes as JSON. Its Kafka key is its ID.
type Order struct {
	ID       string `json:"id"`
	Shop     string `json:"shop"`
	Customer string `json:"customer"`
	Product  string `json:"product"`
	Status   string `json:"status"`
	Country  string `json:"country"`
	Payment  string `json:"payment"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
	At       int64  `json:"at"` // epoch milliseconds
}

// Sale is the result of the etl workload.
type Sale struct {
	Order     string `json:"order"`
	Shop      string `json:"shop"`
	Country   string `json:"country"`
	UnitCents int64  `json:"unit_cents"`
	At        int64  `json:"at"` // epoch milliseconds
}

// Billable is the etl workload's filter. Nine orders in ten pass it.
func Billable(o Order) bool { return o.Status != "cancelled" && o.Quantity > 0 }

// ToSale is the etl workload's map. It takes only a billable order.
func ToSale(o Order) Sale {
	return Sale{Order: o.ID, Shop: o.Shop, Country: o.Country, UnitCents: o.Cents / o.Quantity, At: o.At}
}

// Time is an order's event time.
func Time(o Order) time.Time { return time.UnixMilli(o.At) }

// Shop is the window workload's key.
func Shop(o Order) string { return o.Shop }

// Cents is what the window workload sums, over all orders.
func Cents(o Order) int64 { return o.Cents }
