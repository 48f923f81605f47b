// Package rules holds the repository's house rules, as tests: imports point one
// way, Go code in the docs is compiled code, and links in the docs resolve.
package rules
