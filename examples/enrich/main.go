// Enrich adds to each order what a database knows of its customer, its product and
// that product's supplier. The tables arrive by change data capture: each record
// has a row's primary key and its new value, or is a tombstone if it was deleted.
package main

import (
	"github.com/millrace-stream/millrace/app"
	op "github.com/millrace-stream/millrace/operators"
	"github.com/millrace-stream/millrace/topology"
)

// Order is a record of the topic "orders", in JSON.
type Order struct {
	ID         string `json:"id"`
	CustomerID string `json:"customer_id"`
	ProductID  string `json:"product_id"`
}

// Customer is a row of "db.customers".
type Customer struct {
	Country string `json:"country"`
}

// Product is a row of "db.products".
type Product struct {
	Name       string `json:"name"`
	SupplierID string `json:"supplier_id"`
}

// Supplier is a row of "db.suppliers".
type Supplier struct {
	Name string `json:"name"`
}

// Item is a product with its supplier.
type Item struct {
	Product  string `json:"product"`
	Supplier string `json:"supplier"`
}

// Enriched is an order with the rows that it names. One that does not exist is null.
type Enriched struct {
	Order    Order     `json:"order"`
	Item     *Item     `json:"item"`
	Customer *Customer `json:"customer"`
}

func main() {
	app.Main("order-enrichment", build,
		app.SampleTable("db.customers", sampleCustomers), app.SampleTable("db.products", sampleProducts),
		app.SampleTable("db.suppliers", sampleSuppliers), app.SampleInput("orders", sampleOrders))
}

func build(t *topology.Topology, _ app.Params) error {
	customers := op.FromTable[string, Customer](t, "customers", "db.customers")
	products := op.FromTable[string, Product](t, "products", "db.products")
	suppliers := op.FromTable[string, Supplier](t, "suppliers", "db.suppliers")

	// The catalog has the products' keys, and follows changes of both tables.
	catalog := op.JoinOn(products, suppliers, "catalog",
		func(p Product) (string, bool) { return p.SupplierID, p.SupplierID != "" },
		func(p Product, s Supplier) Item { return Item{Product: p.Name, Supplier: s.Name} })

	// On the first run, orders wait until the tables are loaded.
	byProduct := op.KeyBy(op.From[Order](t, "orders"), func(o Order) string { return o.ProductID })
	withItem := op.Lookup(byProduct, catalog, "with-item", func(o Order, item *Item) Enriched {
		return Enriched{Order: o, Item: item}
	})
	byCustomer := op.KeyBy(withItem, func(e Enriched) string { return e.Order.CustomerID })
	enriched := op.Lookup(byCustomer, customers, "with-customer", func(e Enriched, c *Customer) Enriched {
		e.Customer = c
		return e
	})
	op.To(op.KeyBy(enriched, func(e Enriched) string { return e.Order.ID }), "orders.enriched")
	return nil
}
