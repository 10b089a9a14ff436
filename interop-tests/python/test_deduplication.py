"""De-duplication, for which RabbitMQ needs a community plugin."""

from contextlib import suppress

import pytest
from pika.exceptions import ChannelClosedByBroker, NackError

from support.amqp import await_depth, bound_queue, channel_to, drain, get, send
from support.topology import HOUR_MS, declare, x
from support.waiting import eventually, stopwatch

pytestmark = pytest.mark.warren_only

KIND = "x-message-deduplication"


def pass_through(channel, exchange, queue, *keys, **headers):
    """The keys of the messages that the exchange lets through."""
    for key in keys:
        properties = {"headers": x(deduplication_header=key, **headers), "delivery_mode": 2}
        send(channel, "any", key, exchange, **properties)
    return [body.decode() for body in drain(channel, queue)]


def test_an_exchange_fans_out_each_key_once(channel, new):
    exchange = new.exchange(KIND, x(cache_size=10))
    first, second = bound_queue(channel, exchange, "a"), bound_queue(channel, exchange, "b")
    assert pass_through(channel, exchange, first, "1", "2", "1") == ["1", "2"]
    assert pass_through(channel, exchange, second, "2") == ["1", "2"]


@pytest.mark.parametrize("own_ms, headers", [(200, {}), (HOUR_MS, {"cache_ttl": 200})])
def test_an_exchange_forgets_a_key_after_its_window(channel, new, own_ms, headers):
    exchange = new.exchange(KIND, x(cache_size=10, cache_ttl=own_ms))
    queue, elapsed_ms = bound_queue(channel, exchange), stopwatch()
    assert pass_through(channel, exchange, queue, "1", **headers) == ["1"]
    eventually(lambda: pass_through(channel, exchange, queue, "1"), "the window to end")
    assert elapsed_ms() >= 200


def test_a_full_cache_makes_room(channel, new):
    exchange = new.exchange(KIND, x(cache_size="1"))
    queue = bound_queue(channel, exchange)
    assert pass_through(channel, exchange, queue, "1", "2", "2", "1") == ["1", "2", "1"]


@pytest.mark.parametrize(
    "arguments, fault",
    [
        ({}, "size"),
        (x(cache_size=0), "size"),
        (x(cache_size=1, cache_ttl="soon"), "ttl"),
        (x(cache_size=1, cache_persistence="tape"), "persistence"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(new, arguments, fault):
    with pytest.raises(ChannelClosedByBroker, match=f"406.*x-cache-{fault}"):
        new.exchange(KIND, arguments)


def accepts(channel, queue, key):
    try:
        send(channel, queue, key, headers=x(deduplication_header=key), delivery_mode=2)
    except NackError:
        return False
    return True


@pytest.mark.parametrize("departure", ["ack", "reject", "purge"])
def test_a_queue_refuses_a_key_for_as_long_as_it_holds_it(channel, new_queue, departure):
    queue = new_queue(message_deduplication=True)
    assert [accepts(channel, queue, key) for key in "121"] == [True, True, False]
    held = get(channel, queue, auto_ack=False)
    assert not accepts(channel, queue, "1")
    if departure == "ack":
        channel.basic_ack(held.tag)
    else:
        channel.basic_reject(held.tag, requeue=departure == "purge")
    if departure == "purge":
        channel.queue_purge(queue)
    assert accepts(channel, queue, "1")


@pytest.mark.parametrize("limit", [{"max_length": 0}, {"message_ttl": 10}])
def test_a_dropped_message_frees_its_key(channel, new_queue, limit):
    queue = new_queue(message_deduplication=True, **limit)
    assert accepts(channel, queue, "1")
    await_depth(channel, queue, 0)
    assert accepts(channel, queue, "1")


def test_a_queue_with_a_window_remembers_a_key_after_the_ack(channel, new_queue):
    queue = new_queue(message_deduplication=True, cache_ttl=HOUR_MS)
    assert accepts(channel, queue, "1")
    assert drain(channel, queue) == [b"1"]
    # It is confirmed, so that a publisher that retries can stop.
    assert accepts(channel, queue, "1")
    assert drain(channel, queue) == []


@pytest.mark.parametrize(
    "arguments, kept", [({}, 4), ({"deduplication_property": "message_id"}, 3)]
)
def test_the_message_id_is_the_key_only_on_request(channel, new, new_queue, arguments, kept):
    exchange = new.exchange(KIND, x(cache_size=10, **arguments))
    behind, direct = (
        bound_queue(channel, exchange),
        new_queue(message_deduplication=True, **arguments),
    )
    for message_id in ("1", "1", None, None):
        send(channel, "", exchange=exchange, message_id=message_id)
        with suppress(NackError):
            send(channel, direct, message_id=message_id)
    assert [len(drain(channel, queue)) for queue in (behind, direct)] == [kept, kept]


def test_keys_survive_a_restart(warren, restart, queue_type):
    warren.ctl("set_policy", "once", "^held$", '{"x-message-deduplication":true}')
    with channel_to(warren) as channel:
        arguments = x(cache_size=10, cache_persistence="disk")
        channel.exchange_declare("once", KIND, durable=True, arguments=arguments)
        declare(channel, "behind")
        channel.queue_bind("behind", "once")
        send(channel, "", b"1", "once", headers=x(deduplication_header="1"), delivery_mode=2)
        declare(
            channel, "window", queue_type=queue_type, message_deduplication=True, cache_ttl=HOUR_MS
        )
        declare(channel, "held", queue_type=queue_type)
        assert accepts(channel, "window", "1") and drain(channel, "window")
        assert accepts(channel, "held", "1")
    restart()
    with channel_to(warren) as channel:
        assert pass_through(channel, "once", "behind", "1", "2") == ["1", "2"]
        assert [accepts(channel, "held", key) for key in "12"] == [False, True]
        assert [accepts(channel, "window", key) for key in "12"] == [True, True]
        assert drain(channel, "window") == [b"2"]
