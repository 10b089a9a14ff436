"""Retry with back-off, under the names that RabbitMQ 4.3 gives it."""

import json

import pytest
from pika.exceptions import ChannelClosedByBroker

from support.amqp import PERSISTENT, Consumer, await_get, channel_to, drain, fill, get, reject_next
from support.topology import HOUR_MS, dead_letters_to, declare
from support.waiting import stopwatch

pytestmark = pytest.mark.warren_only


def retry(shortest, longest=None, kind="all"):
    arguments = {"delayed_retry_type": kind, "delayed_retry_min": shortest}
    return arguments | ({"delayed_retry_max": longest} if longest else {})


def test_a_returned_message_waits_longer_each_time_and_then_dies(channel, queue, new_queue):
    source = new_queue(**retry(60, 150), delivery_limit=3, **dead_letters_to(queue))
    consumer = Consumer(channel, source)
    fill(channel, source, b"")
    delivery = consumer.next()
    for count, wait_ms in enumerate([60, 120, 150], 1):
        elapsed_ms = stopwatch()
        channel.basic_nack(delivery.tag, requeue=True)
        delivery = consumer.next()
        assert elapsed_ms() >= wait_ms
        assert (delivery.method.redelivered, delivery.headers["x-delivery-count"]) == (True, count)
    channel.basic_nack(delivery.tag, requeue=True)
    assert await_get(channel, queue).deaths == [(source, "delivery_limit", 1)]


def test_a_waiting_message_holds_up_no_other(channel, new_queue):
    queue = new_queue(**retry(HOUR_MS))
    fill(channel, queue, b"1", b"2")
    channel.basic_qos(prefetch_count=1)
    consumer = Consumer(channel, queue)
    channel.basic_nack(consumer.next().tag, requeue=True)
    assert consumer.next().body == b"2"


@pytest.mark.parametrize(
    "kind, at_once",
    [
        ("all", []),
        ("failed", [b"nacked"]),
        ("returned", [b"rejected"]),
        ("disabled", [b"nacked", b"rejected"]),
    ],
)
def test_the_type_picks_the_returns_that_wait(channel, new_queue, kind, at_once):
    queue = new_queue(**retry(HOUR_MS, kind=kind))
    fill(channel, queue, b"nacked", b"rejected")
    nacked, rejected = (get(channel, queue, auto_ack=False) for _ in range(2))
    channel.basic_nack(nacked.tag, requeue=True)
    channel.basic_reject(rejected.tag, requeue=True)
    fill(channel, queue, b"last")
    assert drain(channel, queue) == [*at_once, b"last"]


def test_a_rejection_without_requeue_is_not_retried(channel, queue, new_queue):
    source = new_queue(**retry(HOUR_MS), **dead_letters_to(queue))
    fill(channel, source, b"")
    reject_next(channel, source)
    assert await_get(channel, queue).deaths == [(source, "rejected", 1)]


@pytest.mark.parametrize(
    "arguments, fault",
    [
        (retry(1, kind="often"), "type"),
        (retry(0), "min"),
        (retry("1"), "min"),
        ({"delayed_retry_type": "all"}, "min"),
        (retry(2, 1), "max"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(new_queue, arguments, fault):
    with pytest.raises(ChannelClosedByBroker, match=f"406.*delayed-retry-{fault}"):
        new_queue(**arguments)


def test_a_policy_turns_retry_on_and_the_wait_survives_a_restart(warren, restart, queue_type):
    with channel_to(warren) as channel:
        declare(channel, "jobs", queue_type=queue_type)
        policy = {"delayed-retry-type": "all", "delayed-retry-min": 700}
        warren.ctl("set_policy", "retry", "jobs", json.dumps(policy))
        fill(channel, "jobs", b"returned", properties=PERSISTENT)
        elapsed_ms = stopwatch()
        reject_next(channel, "jobs", requeue=True)
        # Its confirm follows a sync of all that came before.
        fill(channel, "jobs", b"later", properties=PERSISTENT)
    restart()
    with channel_to(warren) as channel:
        assert {await_get(channel, "jobs").body for _ in range(2)} == {b"returned", b"later"}
        assert elapsed_ms() >= 700
