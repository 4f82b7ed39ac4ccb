"""Prints an Avro topic as JSON lines of key and value, decoded by Confluent's Python client.

Usage: read_avro.py BOOTSTRAP REGISTRY_URL TOPIC COUNT
"""

import json
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def main(bootstrap: str, registry_url: str, topic: str, count: str) -> None:
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry_url}))
    consumer = Consumer(
        {"bootstrap.servers": bootstrap, "group.id": topic, "enable.auto.commit": False}
    )
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    for message in consumer.consume(int(count), timeout=60):
        if message.error():
            sys.exit(str(message.error()))
        key = decode(message.key(), SerializationContext(topic, MessageField.KEY))
        value = decode(message.value(), SerializationContext(topic, MessageField.VALUE))
        print(json.dumps([key, value], default=repr))
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
