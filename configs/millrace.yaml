# Every setting of a Millrace program. Use it with --config configs/millrace.yaml.
# A key with no value has its default, and any key may be left out. Flags override
# MILLRACE_* variables, which override this file. See docs/configuration.md.

# The cluster: a list, or one string with commas.
brokers:
  - localhost:9092

# For development, remove brokers and run a broker inside the process.
embedded: false
embedded-port: # default: a free one
embedded-dir: # default: topics are kept in memory only

# The name of the job, its consumer group and its internal topics.
app-id: # default: set by the program

# Or, for a job without state or shuffles, at-least-once or at-most-once.
guarantee: exactly-once

# Local state. It is rebuilt from Kafka if lost; keeping it makes restarts fast.
state-dir: # default: millrace in the user's cache directory

slots: # tasks processed at the same time; default: one per CPU
memory: # such as 512MB or 2GiB; default: the container's limit, or a quarter of the machine

session-timeout: 10s # a silent instance loses its tasks after this
transaction-timeout: 10s # the brokers abort a commit that takes longer
idle-timeout: 10s # a drained, silent source partition stops holding windows open
stop-timeout: 20s # a stop that takes longer ends as a crash would

replication-factor: # of internal topics; default: 3, or as many as there are brokers

# Health checks and metrics. Port 0 is a free one. In a container, use ":8080".
# "off" serves nothing.
http: 127.0.0.1:0

log-level: info # debug, info, warn or error
log-format: text # or json

plan: # text or mermaid: print the plan and exit

# Any value here turns TLS on. The files hold PEM. See docs/security.md.
tls:
  enabled: false
  ca-file: # default: the system's authorities
  cert-file: # with key-file, for mutual TLS
  key-file:
  server-name: # default: the host dialled

# Prefer the *-file keys: those files can be renewed while the program runs.
sasl:
  mechanism: # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM

  # PLAIN and SCRAM. Put a password in quotes.
  username:
  password:
  password-file:

  # OAUTHBEARER: a token, a token file, or client credentials.
  token:
  token-file:
  extensions: # such as [logicalCluster=abc, identityPoolId=def]
  oauth:
    token-url:
    client-id:
    client-secret:
    client-secret-file:
    scopes:

  # AWS_MSK_IAM.
  aws-credentials-file: # default: the AWS_* variables

# The program's own parameters, which it reads from app.Params.
params:
  # input-topic: orders
