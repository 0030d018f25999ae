//! librdkafka's mock cluster, for what a single real broker cannot show.

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use storm_kafka::KafkaConfig;

use crate::broker::PATIENCE;

pub(crate) type Mock = MockCluster<'static, DefaultProducerContext>;

/// A cluster with the topic `numbers`, whose partition N is led by broker N + 1.
pub(crate) fn cluster(brokers: i32, partitions: i32) -> Mock {
    let cluster = MockCluster::new(brokers).unwrap();
    cluster
        .create_topic("numbers", partitions, brokers)
        .unwrap();
    for partition in 0..partitions {
        let leader = Some(partition + 1);
        (cluster.partition_leader("numbers", partition, leader)).unwrap();
    }
    cluster
}

pub(crate) fn config(cluster: &Mock) -> KafkaConfig {
    KafkaConfig::new(cluster.bootstrap_servers())
}

pub(crate) fn fill(cluster: &Mock, partition: i32, numbers: impl IntoIterator<Item = u64>) {
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap_servers())
        .create()
        .unwrap();
    for number in numbers.into_iter().map(|number| number.to_string()) {
        let record = BaseRecord::<(), _>::to("numbers").partition(partition);
        producer.send(record.payload(&number)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}
