#!/usr/bin/env bash
# Runs Apache Kafka on loopback for tests and benchmarks. See usage below.
set -euo pipefail

usage() {
	cat <<'EOF'
Usage:
  kafka.sh start [options]               start a cluster and print its bootstrap list
  kafka.sh stop [--dir DIR]              stop it and delete its data
  kafka.sh run [options] -- COMMAND...   run COMMAND beside a temporary cluster

Options:
  --brokers 1|3            number of brokers (default 1)
  --version 4.4.0|3.9.1    Kafka version (default 4.4.0)
  --transactions 1|2       transaction protocol (default: the newest that the version has)
  --heap SIZE              Java heap of each broker (default 1g)
  --dir DIR                the cluster's folder, for start and stop (default .cache/kafka)

run exports these variables, and start writes them to DIR/env:
  MILLRACE_TEST_BROKERS        the plaintext listeners
  MILLRACE_TEST_SASL_BROKERS   the SASL_PLAINTEXT listeners: PLAIN, SCRAM-SHA-256 and
                               SCRAM-SHA-512, user millrace, password millrace-secret

Broker N keeps its pid, log and server.properties in DIR/broker-N.
Needs a JDK (17 or later), and Maven on the first use of a version.
EOF
}

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
readonly scripts user=millrace password=millrace-secret ready_seconds=180
brokers=1 version=4.4.0 transactions='' heap=1g dir='' jars='' waiter=''

say() { echo "kafka.sh: $*" >&2; }
die() { say "$@"; exit 1; }

# parse_options sets the variables above, and leaves what follows -- in argv.
parse_options() {
	argv=()
	while (($#)); do
		case $1 in
		--brokers | --version | --transactions | --heap | --dir)
			[[ -n ${2:-} ]] || die "$1 needs a value"
			printf -v "${1#--}" %s "$2"
			shift 2
			;;
		--) shift; argv=("$@"); break ;;
		-h | --help) usage; exit ;;
		*) die "unknown option $1; see kafka.sh --help" ;;
		esac
	done
	[[ $brokers == [13] ]] || die "--brokers is $brokers; use 1 or 3"
	[[ $heap =~ ^[0-9]+[mMgG]$ ]] || die "--heap is $heap; use a size such as 512m or 2g"
	[[ -z $transactions || $transactions == [12] ]] || die "--transactions is $transactions; use 1 or 2"
	case $version in
	4.4.0) ;;
	3.9.1) [[ $transactions != 2 ]] || die "Kafka 3.9.1 has only transaction protocol 1; use --version 4.4.0" ;;
	*) die "--version is $version; use 4.4.0 or 3.9.1" ;;
	esac
}

# fetch_jars fills the cache. The rename keeps an interrupted download out of it.
fetch_jars() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/millrace partial
	jars=$cache/kafka-$version
	[[ -d $jars ]] && return
	command -v mvn >/dev/null || die "mvn is missing; install Maven, which fetches Kafka (Debian: apt install maven)"
	say "fetching Kafka $version into $jars"
	mkdir -p "$cache"
	partial=$(mktemp -d "$cache/partial.XXXXXX")
	if ! mvn --batch-mode --quiet --file "$scripts/kafka/pom.xml" -Dkafka.version="$version" \
		-DoutputDirectory="$partial/kafka-$version" \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2; then
		rm -rf "$partial"
		die "Maven could not fetch Kafka $version; its messages are above"
	fi
	[[ -d $jars ]] || mv "$partial/kafka-$version" "$cache/"
	rm -rf "$partial"
}

# tool runs a short-lived Java program with Kafka on its class path, in place of the calling shell.
tool() { exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp "$jars/*" "$@"; }

# properties NODE PLAIN_ADDRESS SASL_ADDRESS CONTROLLER_ADDRESS VOTERS
properties() {
	local security=org.apache.kafka.common.security
	cat <<EOF
process.roles=broker,controller
node.id=$1
log.dirs=$dir/broker-$1/data
listeners=PLAINTEXT://$2,SASL://$3,CONTROLLER://$4
advertised.listeners=PLAINTEXT://$2,SASL://$3
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=$5

listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_$user="$password";
listener.name.sasl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;

auto.create.topics.enable=false
default.replication.factor=$brokers
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
offsets.topic.num.partitions=2
offsets.topic.replication.factor=$brokers
transaction.state.log.num.partitions=2
transaction.state.log.replication.factor=$brokers
transaction.state.log.min.isr=$((brokers / 2 + 1))
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
EOF
}

# configure writes each broker's properties, and the env file.
configure() {
	local free ports node plain=() sasl=() controllers=() voters=()
	free=$(tool "$scripts/kafka/FreePorts.java" $((3 * brokers))) ||
		die "java could not run FreePorts.java; install a full JDK, 17 or later"
	read -ra ports <<<"$free"
	for ((node = 1; node <= brokers; node++)); do
		plain[node]=127.0.0.1:${ports[3 * node - 3]}
		sasl[node]=127.0.0.1:${ports[3 * node - 2]}
		controllers[node]=127.0.0.1:${ports[3 * node - 1]}
		voters[node]=$node@${controllers[node]}
	done
	local IFS=,
	for ((node = 1; node <= brokers; node++)); do
		mkdir "$dir/broker-$node"
		properties "$node" "${plain[node]}" "${sasl[node]}" "${controllers[node]}" "${voters[*]}" \
			>"$dir/broker-$node/server.properties"
	done
	export MILLRACE_TEST_BROKERS="${plain[*]}" MILLRACE_TEST_SASL_BROKERS="${sasl[*]}"
	printf 'export %s\n' "MILLRACE_TEST_BROKERS=$MILLRACE_TEST_BROKERS" \
		"MILLRACE_TEST_SASL_BROKERS=$MILLRACE_TEST_SASL_BROKERS" >"$dir/env"
}

# fail MESSAGE LOG
fail() {
	tail -n 30 "$2" >&2
	die "$1; the end of its log is above"
}

# launch formats each broker's storage, then starts them all.
launch() {
	local home format
	# A cluster id is 16 bytes in base64; 21 hex digits and an A are one.
	format=(--cluster-id "$(od -An -N11 -tx1 /dev/urandom | tr -d ' \n' | cut -c1-21)A"
		--add-scram "SCRAM-SHA-256=[name=$user,password=$password]"
		--add-scram "SCRAM-SHA-512=[name=$user,password=$password]")
	if [[ -n $transactions && $version != 3.* ]]; then
		format+=(--feature "transaction.version=$transactions")
	fi
	for home in "$dir"/broker-*; do
		(tool kafka.tools.StorageTool format --config "$home/server.properties" "${format[@]}") >"$home/log" 2>&1 ||
			fail "could not format ${home##*/}" "$home/log"
	done
	for home in "$dir"/broker-*; do
		nohup java "-Xmx$heap" -Dorg.slf4j.simpleLogger.showDateTime=true -cp "$jars/*" \
			kafka.Kafka "$home/server.properties" </dev/null >>"$home/log" 2>&1 &
		echo $! >"$home/pid"
		disown
	done
}

# running HOME succeeds if the pid in HOME is still that broker's: pids are reused.
running() {
	[[ -f $1/pid && $(ps -ww -o args= -p "$(<"$1/pid")") == *"kafka.Kafka $1/server.properties" ]]
}

await_ready() {
	local home deadline=$((SECONDS + ready_seconds))
	tool "$scripts/kafka/AwaitReady.java" "$MILLRACE_TEST_BROKERS" "$brokers" >"$dir/ready.log" 2>&1 &
	waiter=$!
	while sleep 0.2 && kill -0 "$waiter" 2>/dev/null; do
		for home in "$dir"/broker-*; do
			kill -0 "$(<"$home/pid")" 2>/dev/null || fail "${home##*/} exited" "$home/log"
		done
		((SECONDS < deadline)) || fail "the cluster did not serve within $ready_seconds s" "$dir/broker-1/log"
	done
	local finished=$waiter
	waiter=''
	wait "$finished" || fail "the readiness check failed" "$dir/ready.log"
}

# start leaves an exit trap that stops the cluster.
start() {
	mkdir -p "$dir"
	dir=$(cd "$dir" && pwd -P)
	[[ ! -f $dir/$marker ]] || die "$dir already holds a cluster; run kafka.sh stop --dir $dir"
	[[ -z $(ls -A "$dir") ]] || die "$dir is not empty, and stop would delete it; choose another --dir"
	touch "$dir/$marker"
	trap stop EXIT
	command -v java >/dev/null || die "java is missing; install a JDK, 17 or later (Debian: apt install default-jdk-headless)"
	fetch_jars
	configure
	launch
	await_ready
}

# stop kills outright, as the data is about to go. It deletes only a folder that start has marked.
stop() {
	local home
	[[ -z $waiter ]] || kill "$waiter" 2>/dev/null || true
	if [[ ! -f $dir/$marker ]]; then
		say "no cluster in $dir"
		return
	fi
	dir=$(cd "$dir" && pwd -P)
	for home in "$dir"/broker-*; do
		while running "$home"; do
			kill -KILL "$(<"$home/pid")" 2>/dev/null || true
			sleep 0.1
		done
	done
	rm -rf "$dir"
}

readonly marker=.millrace-kafka
action=${1:-}
case $action in
start | stop)
	parse_options "${@:2}"
	((${#argv[@]} == 0)) || die "$action takes no command; did you mean run?"
	dir=${dir:-${scripts%/*}/.cache/kafka}
	"$action"
	trap - EXIT
	[[ $action == stop ]] || echo "$MILLRACE_TEST_BROKERS"
	;;
run)
	parse_options "${@:2}"
	((${#argv[@]})) || die "run needs a command after --"
	[[ -z $dir ]] || die "run uses a temporary folder; set TMPDIR to move it, or use start with --dir"
	dir=$(mktemp -d "${TMPDIR:-/tmp}/millrace-kafka.XXXXXX")
	start
	"${argv[@]}"
	;;
-h | --help) usage ;;
*) usage >&2; exit 2 ;;
esac
