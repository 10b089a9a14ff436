"""Bodies, properties and headers arrive as they were sent."""

import random
import struct

import pika
import pytest
from pika import spec

from support.amqp import PERSISTENT, Consumer, bound_queue, drain, fill, get
from support.raw_amqp import only_headers
from support.samples import EVERY_PROPERTY

FULL_FRAME = 131072 - 8


@pytest.mark.parametrize("size", [0, 1, FULL_FRAME, FULL_FRAME + 1, 10 * 2**20])
@pytest.mark.parametrize("properties", [None, PERSISTENT], ids=["transient", "persistent"])
def test_a_body_arrives_intact(channel, scratch, size, properties):
    body = random.Random(size).randbytes(size)
    channel.queue_declare(scratch, durable=True)
    fill(channel, scratch, body, body, properties=properties)
    assert get(channel, scratch).body == body
    assert Consumer(channel, scratch).next().body == body


def test_every_property_arrives_intact(channel, queue):
    fill(channel, queue, b"x", properties=EVERY_PROPERTY)
    assert vars(get(channel, queue).properties) == vars(EVERY_PROPERTY)


def test_no_property_is_invented(channel, queue):
    fill(channel, queue, b"x")
    assert vars(get(channel, queue).properties) == vars(pika.BasicProperties())


@pytest.mark.parametrize("key", ["", "é/ü ☃", "k" * 255], ids=["empty", "unicode", "longest"])
def test_a_routing_key_arrives_intact(channel, scratch, key):
    channel.exchange_declare(scratch, "direct")
    queue = bound_queue(channel, scratch, key)
    channel.basic_publish(scratch, key, b"x")
    assert get(channel, queue).method.routing_key == key


@pytest.mark.parametrize(
    "value",
    [b"L" + struct.pack(">q", 300), b"s" + struct.pack(">h", 300)],
    ids=["L is 64 bits", "s is 16 bits"],
)
def test_amqp_cpps_integer_types_are_read_as_integers(raw_amqp, channel, scratch, value):
    channel.exchange_declare(scratch, "headers")
    queue = bound_queue(channel, scratch, arguments={"n": 300})
    properties = only_headers(b"\x01n" + value)
    raw_amqp.open().select_confirms().publish(scratch, "", b"matched", properties)
    raw_amqp.expect(spec.Basic.Ack)
    assert drain(channel, queue) == [b"matched"]
