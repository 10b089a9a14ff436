"""Confirms and returns."""

import pika
import pytest
from pika import spec

from support.amqp import PERSISTENT, depth, drain
from support.raw_amqp import Confirms, encode_properties


def test_every_pipelined_publish_is_confirmed_exactly_once(raw_amqp, channel, queue, scratch):
    channel.queue_declare(scratch, durable=True)
    confirms = Confirms(raw_amqp.open().select_confirms())
    # These three become safe at different times: after a sync, once queued, and at once.
    for key in [scratch, queue, "no-such-queue"] * 200:
        raw_amqp.publish("", key, b"x", encode_properties(PERSISTENT))
        confirms.expect()
    confirms.read_all()
    assert (depth(channel, scratch), depth(channel, queue)) == (200, 200)


def test_confirms_are_numbered_from_the_select(raw_amqp, name):
    raw_amqp.open().publish("", name, b"before")
    raw_amqp.select_confirms().publish("", name, b"after")
    assert raw_amqp.expect(spec.Basic.Ack).delivery_tag == 1


def test_an_unroutable_mandatory_message_is_returned_before_its_confirm(raw_amqp, name):
    properties = encode_properties(pika.BasicProperties(message_id="m", headers={"a": 1}))
    raw_amqp.open().select_confirms()
    raw_amqp.publish("amq.direct", name, b"lost", properties, mandatory=True)
    returned = raw_amqp.expect(spec.Basic.Return)
    assert (returned.reply_code, returned.reply_text) == (312, "NO_ROUTE")
    assert (returned.exchange, returned.routing_key) == ("amq.direct", name)
    assert raw_amqp.read_content() == (properties, [b"lost"])
    raw_amqp.expect(spec.Basic.Ack)


def test_a_mandatory_message_is_returned_without_confirms_too(raw_amqp, name):
    raw_amqp.open().publish("", name, b"lost", mandatory=True)
    raw_amqp.expect(spec.Basic.Return)


def test_a_routed_mandatory_message_is_not_returned(channel, queue):
    channel.basic_publish("", queue, b"x", mandatory=True)
    assert drain(channel, queue) == [b"x"]


def test_a_publish_is_queued_before_a_later_method_is_answered(connection, queue):
    channel = connection.channel()
    channel.basic_publish("", queue, b"x")
    assert drain(channel, queue) == [b"x"]


@pytest.mark.parametrize("step", [1, 7])
def test_a_publish_may_arrive_a_few_bytes_at_a_time(raw_amqp, channel, queue, step):
    data = raw_amqp.open().select_confirms().encode_publish("", queue, b"in pieces")
    for at in range(0, len(data), step):
        raw_amqp.sock.sendall(data[at : at + step])
    raw_amqp.expect(spec.Basic.Ack)
    assert drain(channel, queue) == [b"in pieces"]
