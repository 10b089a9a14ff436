"""The exchange type `x-delayed-message`, for which RabbitMQ needs a community plugin."""

import pika
import pytest

from support.amqp import (
    Consumer,
    await_get,
    bodies,
    bound_queue,
    channel_to,
    drain,
    fails_precondition,
    send,
)
from support.raw_amqp import Confirms, RawAmqp, encode_properties
from support.topology import HOUR_MS, declare, x
from support.waiting import stopwatch

pytestmark = pytest.mark.warren_only

KIND = "x-delayed-message"


@pytest.fixture
def exchange(new):
    return new.exchange(KIND, x(delayed_type="direct"))


def delay(channel, exchange, milliseconds, body=b"", key=""):
    send(channel, key, body, exchange, headers=x(delay=milliseconds), delivery_mode=2)


@pytest.mark.parametrize("header", [200, "200"], ids=["number", "text"])
def test_a_message_waits_and_arrives_with_its_delay_negated(channel, exchange, new_queue, header):
    queue, elapsed_ms = new_queue(), stopwatch()
    channel.queue_bind(queue, exchange, "key")
    delay(channel, exchange, header, key="key")
    method, properties, _ = Consumer(channel, queue).next()
    assert elapsed_ms() >= 200
    assert (method.exchange, method.routing_key) == (exchange, "key")
    assert properties.headers == x(delay=-200)


@pytest.mark.parametrize("headers", [None, x(delay=0), x(delay=-HOUR_MS), x(delay=True)])
def test_a_message_with_no_positive_delay_is_routed_at_once(channel, exchange, headers):
    queue = bound_queue(channel, exchange)
    send(channel, "", b"now", exchange, headers=headers)
    assert drain(channel, queue) == [b"now"]


@pytest.mark.parametrize("longer", [HOUR_MS, 2**32 + 1])
def test_a_long_delay_holds_up_no_shorter_one(channel, exchange, longer):
    queue = bound_queue(channel, exchange)
    delay(channel, exchange, longer, b"long")
    sent = [bytes([number]) for number in range(10)]
    for body in sent:
        delay(channel, exchange, 50, body)
    assert bodies(Consumer(channel, queue).take(10)) == sent


def test_a_message_is_routed_when_due_and_by_the_delayed_type(channel, new):
    exchange = new.exchange(KIND, x(delayed_type="topic"))
    queue = new.queue()
    delay(channel, exchange, 1000, b"unmatched", "b.b")
    delay(channel, exchange, 1000, b"matched", "a.b")
    channel.queue_bind(queue, exchange, "a.*")
    assert await_get(channel, queue).body == b"matched"


def test_waiting_messages_go_with_their_exchange(channel, exchange):
    delay(channel, exchange, 500, b"old")
    channel.exchange_delete(exchange)
    channel.exchange_declare(exchange, KIND, arguments=x(delayed_type="direct"))
    queue = bound_queue(channel, exchange)
    delay(channel, exchange, 500, b"new")
    assert await_get(channel, queue).body == b"new"


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({}, "'x-delayed-type' must be an existing exchange type"),
        (x(delayed_type=1), "'x-delayed-type' must be an existing exchange type"),
        (x(delayed_type=KIND), "'x-delayed-message' can't be used for 'x-delayed-type'"),
    ],
)
def test_it_needs_a_type_to_route_by(new, arguments, complaint):
    with fails_precondition(f"Invalid argument, {complaint}"):
        new.exchange(KIND, arguments)


def declare_later(channel):
    channel.exchange_declare("later", KIND, durable=True, arguments=x(delayed_type="fanout"))
    declare(channel, "jobs")
    channel.queue_bind("jobs", "later")


def test_waiting_messages_survive_a_restart_and_keep_their_times(warren, restart):
    with channel_to(warren) as channel:
        declare_later(channel)
        elapsed_ms = stopwatch()
        delay(channel, "later", HOUR_MS, b"hour")
        delay(channel, "later", 700, b"soon")
    restart()
    with channel_to(warren) as channel:
        assert await_get(channel, "jobs").body == b"soon"
        assert elapsed_ms() >= 700
        assert drain(channel, "jobs") == []


def test_waiting_messages_are_kept_on_disk(warren):
    body, count = bytes(64 * 1024), 4096
    with channel_to(warren.start()) as channel, RawAmqp(warren.addresses) as sender:
        declare_later(channel)
        confirms = Confirms(sender.open().select_confirms())
        for number in range(count):
            properties = pika.BasicProperties(headers=x(delay=HOUR_MS - number), delivery_mode=2)
            sender.publish("later", "", body, encode_properties(properties))
            confirms.expect()
            if len(confirms.pending) == 64:
                confirms.read()
        confirms.read_all()
        delay(channel, "later", 1, b"soon")
        assert await_get(channel, "jobs").body == b"soon"
    assert warren.peak_memory_mib() < len(body) * count / 2**20 / 2
