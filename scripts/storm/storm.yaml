# The test cluster of scripts/with-storm, which appends the keys that hold paths.
storm.local.hostname: 127.0.0.1
storm.zookeeper.servers: [127.0.0.1]
nimbus.seeds: [127.0.0.1]
supervisor.slots.ports: [6700, 6701, 6702, 6703, 6704, 6705, 6706, 6707]

# Notice everything within a second, and count every tuple.
nimbus.monitor.freq.secs: 1
supervisor.monitor.frequency.secs: 1
supervisor.heartbeat.frequency.secs: 1
task.refresh.poll.secs: 1
executor.metrics.frequency.secs: 1
topology.stats.sample.rate: 1.0
storm.nimbus.retry.interval.millis: 200

# Stay light, and patient on a busy machine.
nimbus.thrift.threads: 8
nimbus.thrift.tls.threads: 8
nimbus.assignments.service.threads: 1
supervisor.thrift.threads: 4
storm.metricstore.class: org.apache.storm.metricstore.NoOpMetricStore
storm.zookeeper.session.timeout: 60000
nimbus.task.timeout.secs: 90
