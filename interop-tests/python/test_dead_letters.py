"""Dead-lettering, and the history that it writes."""

from datetime import datetime

import pytest

from support.amqp import (
    PERSISTENT,
    Consumer,
    await_depth,
    await_get,
    bodies,
    bound_queue,
    channel_to,
    depth,
    drain,
    fill,
    get,
    reject_next,
    send,
)
from support.samples import EVERY_PROPERTY
from support.topology import HOUR_MS, dead_letters_to, declare, x


def test_a_dead_letter_says_where_it_was_and_why_it_left(channel, new, new_queue):
    entry, exit_ = new.exchange(), new.exchange(internal=True)
    source, target = new_queue(dead_letter_exchange=exit_), bound_queue(channel, exit_, "key")
    channel.queue_bind(source, entry, "key")
    send(channel, "key", exchange=entry, expiration=str(HOUR_MS))
    reject_next(channel, source)

    method, properties, _ = await_get(channel, target)
    assert (method.exchange, method.routing_key, method.redelivered) == (exit_, "key", False)
    [death] = properties.headers.pop("x-death")
    assert isinstance(death["time"], datetime)
    assert list(death.items()) == [
        ("original-expiration", str(HOUR_MS)),
        ("count", 1),
        ("reason", "rejected"),
        ("queue", source),
        ("time", death["time"]),
        ("exchange", entry),
        ("routing-keys", ["key"]),
    ]
    assert properties.headers == {
        f"x-{end}-death-{field}": value
        for end in ("first", "last")
        for field, value in [("reason", "rejected"), ("queue", source), ("exchange", entry)]
    }


def test_only_the_expiration_is_taken_from_a_dead_letter(channel, queue, new_queue):
    source = new_queue(**dead_letters_to(queue))
    fill(channel, source, b"body", properties=EVERY_PROPERTY)
    reject_next(channel, source)
    dead = await_get(channel, queue)
    dead.properties.headers = {k: v for k, v in dead.headers.items() if "death" not in k}
    assert (dead.body, dead.method.routing_key) == (b"body", queue)
    assert vars(dead.properties) == vars(EVERY_PROPERTY) | {"expiration": None}


def test_a_multiple_nack_dead_letters_in_order(channel, queue, new_queue):
    source = new_queue(**dead_letters_to(queue))
    fill(channel, source, b"1", b"2", b"3")
    channel.basic_nack(Consumer(channel, source).take(3)[-1].tag, multiple=True, requeue=False)
    assert bodies(Consumer(channel, queue).take(3)) == [b"1", b"2", b"3"]


def test_an_ack_or_a_purge_makes_no_dead_letter(channel, queue, new_queue):
    source = new_queue(**dead_letters_to(queue))
    fill(channel, source, b"acked", b"purged")
    channel.basic_ack(get(channel, source, auto_ack=False).tag)
    channel.queue_purge(source)
    fill(channel, source, b"rejected")
    reject_next(channel, source)
    assert await_get(channel, queue).body == b"rejected"


def test_a_retry_loop_counts_each_queue_and_reason_once_newest_first(channel, new, new_queue):
    work = new.name()
    wait = new_queue(message_ttl=10, **dead_letters_to(work))
    new_queue(work, **dead_letters_to(wait))
    fill(channel, work, b"")
    for _ in range(3):
        reject_next(channel, work)
    delivery = await_get(channel, work)
    assert delivery.deaths == [(wait, "expired", 3), (work, "rejected", 3)]
    first, last = (delivery.headers[f"x-{end}-death-queue"] for end in ("first", "last"))
    assert (first, last) == (work, wait)


def test_a_history_that_a_client_publishes_is_replaced(channel, queue, new_queue):
    source = new_queue(**dead_letters_to(queue))
    forged = x(death=[{"queue": source, "reason": "rejected", "count": 9}], first_death_queue="a")
    send(channel, source, headers=forged)
    assert reject_next(channel, source).headers == forged
    dead = await_get(channel, queue)
    assert (dead.deaths, dead.headers["x-first-death-queue"]) == ([(source, "rejected", 1)], source)


def test_a_cycle_with_no_rejection_ends_for_that_queue_alone(channel, new, new_queue):
    exchange = new.exchange("fanout")
    source = new_queue(message_ttl=0, dead_letter_exchange=exchange)
    channel.queue_bind(source, exchange)
    witness = Consumer(channel, bound_queue(channel, exchange))
    for body in (b"1", b"2", b"3"):
        fill(channel, source, body)
        dead = witness.next()
        assert (dead.body, dead.deaths) == (body, [(source, "expired", 1)])


def test_a_rejected_message_may_return_to_its_own_queue(channel, new_queue):
    queue = new_queue(dead_letter_exchange="")
    fill(channel, queue, b"")
    reject_next(channel, queue)
    reject_next(channel, queue)
    assert await_get(channel, queue).deaths == [(queue, "rejected", 2)]


def test_cc_and_bcc_route_a_dead_letter_but_the_history_hides_bcc(channel, new, new_queue):
    exchange = new.exchange()
    source = new_queue(dead_letter_exchange=exchange)
    targets = [bound_queue(channel, exchange, key) for key in (source, "copy", "blind")]
    send(channel, source, headers={"CC": ["copy"], "BCC": ["blind"]})
    reject_next(channel, source)
    for target in targets:
        headers = await_get(channel, target).headers
        assert headers["x-death"][0]["routing-keys"] == [source, "copy"]
        assert "BCC" not in headers


def test_a_dead_letter_routing_key_replaces_cc(channel, new, new_queue):
    exchange = new.exchange()
    source = new_queue(dead_letter_exchange=exchange, dead_letter_routing_key="dead")
    target, copy = (bound_queue(channel, exchange, key) for key in ("dead", "copy"))
    send(channel, source, headers={"CC": ["copy"]})
    reject_next(channel, source)
    assert await_get(channel, target).headers["CC"] == ["copy"]
    assert drain(channel, copy) == []


def test_a_dead_letter_follows_an_alternate_exchange(channel, new, new_queue):
    alternate = new.exchange("fanout")
    target = bound_queue(channel, alternate)
    exchange = new.exchange(arguments={"alternate-exchange": alternate})
    source = new_queue(dead_letter_exchange=exchange)
    fill(channel, source, b"x")
    reject_next(channel, source)
    assert await_get(channel, target).body == b"x"


@pytest.mark.warren_only
def test_dead_letters_wait_outside_the_limit_until_a_full_target_has_room(channel, new, new_queue):
    target = new.queue(max_length=1, overflow="reject-publish")
    source = new_queue(max_length=1, **dead_letters_to(target))
    fill(channel, source, b"1", b"2", b"3", b"4")
    assert drain(channel, source) == [b"4"]
    assert [await_get(channel, target).body for _ in range(3)] == [b"1", b"2", b"3"]


def test_an_explicit_at_most_once_drops_what_the_target_refuses(channel, new):
    exchange = new.exchange("fanout")
    target = new.queue(max_length_bytes=1, overflow="reject-publish")
    channel.queue_bind(target, exchange)
    source = new.queue(
        queue_type="quorum", dead_letter_exchange=exchange, dead_letter_strategy="at-most-once"
    )
    fill(channel, source, b"too large", b"x")
    reject_next(channel, source)
    reject_next(channel, source)
    assert await_get(channel, target).body == b"x"


def test_the_history_survives_a_restart_and_goes_on_counting(warren, restart, queue_type):
    with channel_to(warren) as channel:
        declare(channel, "jobs", queue_type=queue_type, dead_letter_exchange="")
        fill(channel, "jobs", b"", properties=PERSISTENT)
        reject_next(channel, "jobs")
        await_depth(channel, "jobs", 1)
        # Its confirm follows a sync of all that came before.
        fill(channel, "jobs", b"", properties=PERSISTENT)
    restart()
    with channel_to(warren) as channel:
        reject_next(channel, "jobs")
        assert Consumer(channel, "jobs").take(2)[1].deaths == [("jobs", "rejected", 2)]


@pytest.mark.warren_only
def test_a_waiting_dead_letter_survives_a_restart(warren, restart, queue_type):
    with channel_to(warren) as channel:
        declare(channel, "dead", max_length=1, overflow="reject-publish")
        declare(channel, "jobs", queue_type=queue_type, max_length=0, **dead_letters_to("dead"))
        fill(channel, "dead", b"in the way", properties=PERSISTENT)
        fill(channel, "jobs", b"waiting", properties=PERSISTENT)
    restart()
    with channel_to(warren) as channel:
        assert [await_get(channel, "dead").body for _ in range(2)] == [b"in the way", b"waiting"]


@pytest.mark.warren_only
def test_a_rejected_message_is_in_its_target_by_the_next_request(channel, new):
    target = new.queue()
    source = new.queue(**dead_letters_to(target))
    for depth_after in range(1, 21):
        fill(channel, source, b"")
        reject_next(channel, source)
        assert depth(channel, target) == depth_after
