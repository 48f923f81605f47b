// Package kafka says how to reach a Kafka cluster: [TLS] for the connection and
// [SASL] for the login. Both are plain values that go into app.Config, which
// checks them at start.
//
// The package imports only the standard library. Wire formats are in
// kafka/codec.
package kafka
