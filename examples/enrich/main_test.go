package main

import (
	"testing"

	"github.com/millrace-stream/millrace/app"
	"github.com/millrace-stream/millrace/app/apptest"
	"github.com/millrace-stream/millrace/topology"
)

func TestOrdersMeetTheCurrentRows(t *testing.T) {
	d := newDriver(t)
	apptest.Put(d, "db.customers", "c1", Customer{Country: "DE"})
	apptest.Put(d, "db.products", "p1", Product{Name: "flour", SupplierID: "s1"})
	apptest.Put(d, "db.suppliers", "s1", Supplier{Name: "Old Mill"})
	order := Order{ID: "o1", CustomerID: "c1", ProductID: "p1"}

	apptest.Send(d, "orders", order)
	apptest.Want(d, "orders.enriched", Enriched{order, &Item{"flour", "Old Mill"}, &Customer{"DE"}})

	// A change of a supplier reaches its products, but not the orders that have passed.
	d.Restart()
	apptest.Put(d, "db.suppliers", "s1", Supplier{Name: "New Mill"})
	d.WantNothing("orders.enriched")
	apptest.Send(d, "orders", order)
	apptest.Want(d, "orders.enriched", Enriched{order, &Item{"flour", "New Mill"}, &Customer{"DE"}})

	// An order is never lost for want of a row.
	apptest.Delete(d, "db.customers", "c1")
	apptest.Delete(d, "db.products", "p1")
	apptest.Send(d, "orders", order)
	apptest.Want(d, "orders.enriched", Enriched{Order: order})
}

func newDriver(t *testing.T) *apptest.Driver {
	job := topology.New()
	if err := build(job, app.Params{}); err != nil {
		t.Fatal(err)
	}
	return apptest.New(t, job)
}
