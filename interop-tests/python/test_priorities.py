"""The priorities of messages."""

import pytest

from support.amqp import Consumer, bodies, channel_to, drain, fill, get, send
from support.topology import declare


def send_priorities(channel, queue, priorities):
    """Each body is the message's place in the order of publishing."""
    for place, priority in enumerate(priorities):
        send(channel, queue, bytes([place]), priority=priority, delivery_mode=2)


QUORUM = {"queue_type": "quorum"}


@pytest.mark.parametrize(
    "arguments, priorities, order",
    [
        pytest.param({}, [0, 9, 5], [0, 1, 2], id="ignored by default"),
        pytest.param({"max_priority": 9}, [1, 9, 5, 9, 1], [1, 3, 2, 0, 4], id="highest first"),
        pytest.param({"max_priority": 9}, [0, None, 0, 1], [3, 0, 1, 2], id="none is zero"),
        pytest.param({"max_priority": 2}, [1, 2, 200, 2], [1, 2, 3, 0], id="capped"),
        pytest.param({"max_priority": 0}, [0, 1, 2], [1, 2, 0], id="at least two levels"),
        pytest.param({"max_priority": 255}, [254, 255], [1, 0], id="the most levels"),
        pytest.param(QUORUM, [None, 4, 5, 9], [2, 3, 0, 1], id="quorum: high is over 4"),
        pytest.param(QUORUM, [0, 0, 9, 9, 9, 9, 9], [2, 3, 0, 4, 5, 1, 6], id="quorum: two to one"),
        pytest.param(QUORUM, [9, 9, 9, 9, 0], [0, 1, 2, 3, 4], id="quorum: no overtaking of high"),
    ],
)
def test_priority_sets_the_order_of_delivery(channel, new, arguments, priorities, order):
    queue = new.queue(**arguments)
    send_priorities(channel, queue, priorities)
    deliveries = Consumer(channel, queue).take(len(order))
    assert [it.body[0] for it in deliveries] == order
    assert [it.properties.priority for it in deliveries] == [priorities[at] for at in order]


def test_an_urgent_message_overtakes_those_held_back_by_prefetch(channel, new):
    queue = new.queue(max_priority=9)
    fill(channel, queue, b"1", b"2")
    channel.basic_qos(prefetch_count=1)
    consumer = Consumer(channel, queue)
    first = consumer.next()
    send(channel, queue, b"urgent", priority=9)
    channel.basic_ack(first.tag)
    assert consumer.next().body == b"urgent"


def test_a_returned_message_regains_its_place_within_its_priority(channel, new):
    queue = new.queue(max_priority=9)
    fill(channel, queue, b"1", b"2")
    held = get(channel, queue, auto_ack=False)
    send(channel, queue, b"urgent", priority=9)
    channel.basic_reject(held.tag, requeue=True)
    assert bodies(Consumer(channel, queue).take(3)) == [b"urgent", b"1", b"2"]


def test_drop_head_drops_what_would_be_delivered_next(channel, new):
    queue = new.queue(max_priority=9, max_length=2)
    send_priorities(channel, queue, [1, 9, 1])
    assert drain(channel, queue) == [b"\0", b"\2"]


@pytest.mark.parametrize("arguments", [{"max_priority": 9}, QUORUM], ids=["classic", "quorum"])
def test_priorities_survive_a_restart(warren, restart, arguments):
    with channel_to(warren) as channel:
        declare(channel, "jobs", **arguments)
        send_priorities(channel, "jobs", [0, 9, 0])
    restart()
    with channel_to(warren) as channel:
        assert drain(channel, "jobs") == [b"\1", b"\0", b"\2"]
