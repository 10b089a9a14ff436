"""Limits on a queue's length and bytes, and the three ways to overflow."""

import pytest
from pika.exceptions import NackError

from support.amqp import Consumer, await_depth, bodies, depth, drain, fill, get, send
from support.topology import dead_letters_to

ROOM_FOR_TWO = pytest.mark.parametrize(
    "limit", [{"max_length": 2}, {"max_length_bytes": 2}], ids=["length", "bytes"]
)
# RabbitMQ's quorum queues overshoot.
EXACT = pytest.mark.parametrize(
    "queue_type", ["classic", pytest.param("quorum", marks=pytest.mark.warren_only)]
)


@ROOM_FOR_TWO
def test_by_default_the_oldest_messages_make_room(channel, queue, new_queue, limit):
    source = new_queue(**limit, **dead_letters_to(queue))
    fill(channel, source, b"1", b"2", b"3", b"4")
    assert drain(channel, source) == [b"3", b"4"]
    dead = Consumer(channel, queue).take(2)
    assert bodies(dead) == [b"1", b"2"]
    assert dead[0].deaths == [(source, "maxlen", 1)]


def test_only_the_body_counts_as_bytes(channel, new_queue):
    queue = new_queue(max_length_bytes=4)
    for body in (b"a", b"b", b"c", b"ddd"):
        send(channel, queue, body, headers={"padding": "x" * 100})
    assert drain(channel, queue) == [b"c", b"ddd"]


def test_a_message_over_the_byte_limit_takes_all_with_it(channel, new_queue):
    queue = new_queue(max_length_bytes=4)
    fill(channel, queue, b"a", b"large")
    assert drain(channel, queue) == []


@ROOM_FOR_TWO
def test_unacked_messages_do_not_count_until_they_return(channel, queue, new_queue, limit):
    source = new_queue(**limit, **dead_letters_to(queue))
    fill(channel, source, b"1")
    held = get(channel, source, auto_ack=False)
    fill(channel, source, b"2", b"3")
    assert depth(channel, source) == 2
    channel.basic_reject(held.tag, requeue=True)
    assert Consumer(channel, queue).next().body == b"1"
    assert drain(channel, source) == [b"2", b"3"]


def test_a_limit_of_zero_still_feeds_a_waiting_consumer(channel, new_queue):
    queue = new_queue(max_length=0)
    fill(channel, queue, b"dropped")
    consumer = Consumer(channel, queue)
    fill(channel, queue, b"taken")
    assert consumer.next().body == b"taken"


@EXACT
@ROOM_FOR_TWO
def test_reject_publish_nacks_exactly_while_the_queue_is_full(channel, queue, new_queue, limit):
    source = new_queue(overflow="reject-publish", **limit, **dead_letters_to(queue))
    fill(channel, source, b"1", b"2")
    with pytest.raises(NackError):
        fill(channel, source, b"3")
    get(channel, source)
    fill(channel, source, b"4")
    assert (drain(channel, source), drain(channel, queue)) == ([b"2", b"4"], [])


@EXACT
def test_without_confirms_a_refusal_is_silent(connection, new_queue):
    queue, channel = new_queue(overflow="reject-publish", max_length=1), connection.channel()
    fill(channel, queue, b"1", b"2")
    assert drain(channel, queue) == [b"1"]


def test_a_refusal_by_one_queue_leaves_the_others_their_copy(channel, queue, new):
    exchange = new.exchange("fanout")
    for target in (queue, new.queue(overflow="reject-publish", max_length=0)):
        channel.queue_bind(target, exchange)
    with pytest.raises(NackError):
        channel.basic_publish(exchange, "", b"")
    await_depth(channel, queue, 1)


def test_reject_publish_dlx_also_dead_letters_the_newcomer(channel, queue, new):
    source = new.queue(overflow="reject-publish-dlx", max_length=1, **dead_letters_to(queue))
    fill(channel, source, b"1")
    with pytest.raises(NackError):
        fill(channel, source, b"2")
    dead = Consumer(channel, queue).next()
    assert (dead.body, dead.deaths) == (b"2", [(source, "maxlen", 1)])
    assert drain(channel, source) == [b"1"]


def test_a_quorum_queue_takes_reject_publish_dlx_for_drop_head(channel, new):
    queue = new.queue(queue_type="quorum", overflow="reject-publish-dlx", max_length=1)
    fill(channel, queue, b"1", b"2", b"3")
    assert drain(channel, queue) == [b"3"]
