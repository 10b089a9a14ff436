"""Messages and queues that expire."""

import pytest
from pika.exceptions import ChannelClosedByBroker

from support.amqp import (
    PERSISTENT,
    Consumer,
    await_depth,
    await_get,
    bodies,
    channel_to,
    drain,
    exists,
    fails_precondition,
    fill,
    get,
    send,
)
from support.topology import HOUR_MS, dead_letters_to, declare
from support.waiting import eventually, stopwatch


@pytest.mark.parametrize(
    "queue_ttl, expiration", [(100, None), (None, "100"), (100, str(HOUR_MS)), (HOUR_MS, "100")]
)
def test_a_message_expires_at_the_shorter_of_its_two_ttls(
    channel, queue, new_queue, queue_ttl, expiration
):
    ttl = {"message_ttl": queue_ttl} if queue_ttl else {}
    source = new_queue(**ttl, **dead_letters_to(queue))
    elapsed_ms = stopwatch()
    send(channel, source, expiration=expiration)
    assert Consumer(channel, queue).next().deaths == [(source, "expired", 1)]
    assert elapsed_ms() >= 100


def test_expired_messages_leave_a_queue_that_nobody_reads(channel, new_queue):
    queue = new_queue()
    send(channel, queue, b"brief", expiration="20")
    send(channel, queue, b"lasting", expiration=str(HOUR_MS))
    await_depth(channel, queue, 1)
    assert drain(channel, queue) == [b"lasting"]


def test_a_ttl_of_zero_delivers_now_or_never(channel, queue, new_queue):
    source = new_queue(message_ttl=0, **dead_letters_to(queue))
    fill(channel, source, b"never")
    assert await_get(channel, queue).body == b"never"
    consumer = Consumer(channel, source)
    fill(channel, source, b"now")
    assert consumer.next().body == b"now"


def test_an_unacked_message_expires_only_once_it_is_returned(channel, queue, new_queue):
    source = new_queue(message_ttl=50, **dead_letters_to(queue))
    consumer, dead = Consumer(channel, source), Consumer(channel, queue)
    fill(channel, source, b"held")
    held = consumer.next()
    channel.basic_cancel(consumer.tag)
    fill(channel, source, b"later")
    assert dead.next().body == b"later"
    channel.basic_reject(held.tag, requeue=True)
    assert dead.next().body == b"held"


@pytest.mark.parametrize(
    "expiration, reason",
    [
        ("", "no_integer"),
        ("soon", "no_integer"),
        ("-1", "{value_negative,-1}"),
        ("1.5", '{leftover_string,".5"}'),
        ("315360000001", "{value_too_large,315360000001}"),
    ],
)
def test_a_wrong_expiration_is_refused(channel, queue, expiration, reason):
    with fails_precondition(f"invalid expiration '{expiration}': {reason}"):
        send(channel, queue, expiration=expiration)


@pytest.mark.warren_only
def test_a_message_expires_on_time_anywhere_in_the_queue(channel, queue, new_queue):
    source = new_queue(**dead_letters_to(queue))
    for body, expiration in [(b"head", None), (b"hour", str(HOUR_MS)), (b"brief", "50")]:
        send(channel, source, body, expiration=expiration)
    fill(channel, source, b"tail")
    assert await_get(channel, queue).body == b"brief"
    await_depth(channel, source, 3)
    assert drain(channel, source) == [b"head", b"hour", b"tail"]


def test_a_deadline_survives_a_restart(warren, restart, queue_type):
    with channel_to(warren) as channel:
        declare(channel, "dead")
        declare(channel, "jobs", queue_type=queue_type, **dead_letters_to("dead"))
        send(channel, "jobs", b"brief", delivery_mode=2, expiration="500")
        fill(channel, "jobs", b"lasting", properties=PERSISTENT)
    restart()
    with channel_to(warren) as channel:
        assert await_get(channel, "dead").body == b"brief"
        assert drain(channel, "jobs") == [b"lasting"]


def await_expiry(connection, queue):
    """A declare would renew the queue, even a passive one; a bind does not."""

    def is_gone():
        try:
            with connection.channel() as channel:
                channel.queue_bind(queue, "amq.direct", queue)
        except ChannelClosedByBroker as error:
            return error.reply_code == 404
        return False

    eventually(is_gone, f"{queue} to expire")


def test_an_unused_queue_expires_without_dead_lettering(connection, channel, queue, new_queue):
    source = new_queue(expires=300, **dead_letters_to(queue))
    fill(channel, source, b"lost")
    await_expiry(connection, source)
    assert get(channel, queue) is None


def test_a_queue_with_a_consumer_does_not_expire(connection, channel, new, new_queue):
    used = new_queue(expires=1000)
    consumer = Consumer(channel, used)
    await_expiry(connection, new.queue(expires=1100))
    assert exists(connection, used)
    channel.basic_cancel(consumer.tag)
    await_expiry(connection, used)


def test_symfonys_redeclare_before_each_publish_renews_the_queue(channel, queue, new, new_queue):
    delay, sent, elapsed_ms = new.name(), [], stopwatch()
    arrivals = Consumer(channel, queue)
    while elapsed_ms() < 2000:
        new_queue(delay, message_ttl=300, expires=1500, **dead_letters_to(queue))
        sent.append(b"%d" % len(sent))
        fill(channel, delay, sent[-1])
    assert bodies(arrivals.take(len(sent))) == sent
