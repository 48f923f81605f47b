package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// harmless lists the options that pass straight through to franz-go. Dialer,
// DialTimeout, DialTLSConfig and SASL are accepted too, by way of adopt. Every
// other option is refused, among them any that a later franz-go adds.
var harmless = []string{
	"AlwaysRetryEOF", "BrokerMaxReadBytes", "BrokerMaxWriteBytes", "ConcurrentTransactionsBackoff",
	"ConnIdleTimeout", "ConsumePreferringLagFn", "DisableClientMetrics", "DisableFetchSessions",
	"FetchMaxBytes", "FetchMaxPartitionBytes", "FetchMaxWait", "FetchMinBytes",
	"MaxBufferedBytes", "MaxBufferedRecords", "MaxConcurrentFetches", "MaxDecompressBatchBytes",
	"MetadataMaxAge", "MetadataMinAge", "MinVersions", "OnRebootstrapRequired",
	"ProduceRequestTimeout", "ProducerBatchCompression", "ProducerBatchMaxBytesFn", "ProducerLinger",
	"Rack", "RecheckPreferredReplicaInterval", "RequestRetries", "RequestTimeoutOverhead",
	"RetryBackoffFn", "RetryTimeoutFn", "SoftwareNameAndVersion", "StreamingCompression",
	"UserMetricsFn", "WithCompressor", "WithHooks", "WithLogger",
}

// reasons explains refusals. It decides nothing.
var reasons = []struct {
	why     string
	options []string
}{
	{"only committed records may be read", []string{"FetchIsolationLevel"}},
	{"every write must reach all in-sync replicas, once and in order", []string{
		"RequiredAcks", "DisableIdempotentWrite", "AllowIdempotentProduceCancellation", "MaxProduceRequestsInflightPerBroker"}},
	{"each slot has its own transactional id, which fences its predecessor", []string{"TransactionalID"}},
	{"set Config.TransactionTimeout instead", []string{"TransactionTimeout"}},
	{"set Config.SessionTimeout instead", []string{"SessionTimeout"}},
	{"set Config.Brokers instead", []string{"SeedBrokers"}},
	{"the group is named by Config.AppID", []string{"ConsumerGroup"}},
	{"a restarted instance finds its predecessor by client id", []string{"ClientID"}},
	{"a key must always reach the partition that holds its state", []string{"RecordPartitioner", "RackAwarePartitioning"}},
	{"the topology decides which topics are read", []string{"ConsumeTopics", "ConsumePartitions", "ConsumeRegex", "ConsumeExcludeTopics"}},
	{"the topology decides which topics are written", []string{"DefaultProduceTopic", "DefaultProduceTopicAlways"}},
	{"the checkpoint decides where reading starts, and a reset would skip or repeat records", []string{"ConsumeStartOffset", "ConsumeResetOffset"}},
	{"a broker outage must pause the job, not fail its records", []string{
		"RecordDeliveryTimeout", "RecordRetries", "UnknownTopicRetries", "ConsiderMissingTopicDeletedAfter", "KeepRetryableFetchErrors"}},
	{"lost data is for the transaction to handle", []string{"StopProducerOnDataLossDetected", "ProducerOnDataLossDetected"}},
	{"request versions must match the cluster's transaction protocol", []string{"MaxVersions"}},
	{"values point into fetch buffers, which must never be reused", []string{"WithPools", "WithDecompressor"}},
	{"a full buffer would fail records instead of slowing the job", []string{"ManualFlushing"}},
	{"a missing topic must stop the job, not appear with the broker's defaults", []string{"AllowAutoTopicCreation"}},
	{"Millrace decides which of its clients see transaction markers", []string{"KeepControlRecords"}},
	{"a damaged record must not reach state or output", []string{"DisableFetchCRCValidation"}},
	{"a commit must be able to finish during shutdown; cancel the context given to Run instead", []string{"WithContext"}},
}

// adopt checks the user's options and takes the acceptable ones into f.
func (f *Factory) adopt(options []kgo.Opt) error {
	var problems []error
	refuse := func(format string, args ...any) {
		problems = append(problems, fmt.Errorf("ClientOptions: "+format, args...))
	}
	hasTLS, hasSASL := f.dialer.tlsConfig != nil, len(f.mechanisms) > 0
	for i, opt := range options {
		switch name := optionName(opt); name {
		case "":
			refuse("option %d (%T) does not come straight from package kgo; remove it", i, opt)
		case "Dialer":
			f.dialer.transport = optionValue[dialFunc](opt, name)
		case "DialTimeout":
			f.dialer.timeout = optionValue[time.Duration](opt, name)
		case "DialTLSConfig":
			if hasTLS {
				refuse("kgo.DialTLSConfig and the tls settings are both given; keep one")
			} else if cfg := optionValue[*tls.Config](opt, name); cfg != nil {
				f.dialer.tlsConfig = cfg.Clone
			}
		case "SASL":
			if hasSASL {
				refuse("kgo.SASL and the sasl settings are both given; keep one")
			}
			for _, mechanism := range optionValue[[]sasl.Mechanism](opt, name) {
				f.mechanisms = append(f.mechanisms, sharedMechanism{mechanism})
			}
		default:
			if slices.Contains(harmless, name) {
				f.options = append(f.options, opt)
			} else {
				refuse("remove kgo.%s: %s", name, reason(name, opt))
			}
		}
	}
	// The smallest minimum age keeps franz-go's default one out of the verdict.
	if err := kgo.ValidateOpts(append([]kgo.Opt{kgo.MetadataMinAge(10 * time.Millisecond)}, f.options...)...); err != nil {
		refuse("%w", err)
	}
	return errors.Join(problems...)
}

// sharedMechanism hides a mechanism's Close method, which the first client to
// close would call while the others still need it.
type sharedMechanism struct{ sasl.Mechanism }

func reason(name string, opt kgo.Opt) string {
	for _, r := range reasons {
		if slices.Contains(r.options, name) {
			return r.why
		}
	}
	if _, ok := opt.(kgo.GroupOpt); ok {
		return "Millrace runs the consumer group and commits its offsets"
	}
	return "it is not known to be safe for exactly-once processing"
}

// A closure's symbol ends with the function that declares it and a counter,
// wherever that function was inlined: "kgo.Rack.func1", "main.run.Rack.func3".
var closureOwner = regexp.MustCompile(`\.([A-Z]\w*)\.(?:func)?\d[^.]*$`)

// optionName returns the name of the kgo function that made opt, or "".
//
// An option is a struct around a closure that only package kgo can make, so the
// closure's symbol identifies it. Comparing a probe client's values would not:
// that misses an option that repeats a default, one that holds a function, and
// one that this code has never heard of. Should franz-go change its
// representation, every option is refused and none slips through.
func optionName(opt kgo.Opt) string {
	v := reflect.ValueOf(opt)
	if v.Kind() != reflect.Struct || v.Type().PkgPath() != reflect.TypeFor[kgo.Client]().PkgPath() ||
		v.NumField() != 1 || v.Field(0).Kind() != reflect.Func {
		return ""
	}
	match := closureOwner.FindStringSubmatch(runtime.FuncForPC(v.Field(0).Pointer()).Name())
	if match == nil {
		return ""
	}
	return match[1]
}

// optionValue reads the argument of opt back from a client that is born stopped,
// and so never dials. Closing that client would close the user's mechanisms.
func optionValue[T any](opt kgo.Opt, name string) T {
	stopped, stop := context.WithCancel(context.Background())
	stop()
	probe, err := kgo.NewClient(opt, kgo.WithContext(stopped))
	if err != nil {
		panic(fmt.Sprintf("client: kgo.%s is invalid by itself: %v", name, err))
	}
	return probe.OptValue(name).(T)
}
