"""Routing by the four exchange types."""

import pika
import pytest

from support.amqp import bound_queue, drain, private_queue


def test_the_default_exchange_routes_by_queue_name(channel, queue):
    other = private_queue(channel)
    channel.basic_publish("", queue, b"mine")
    assert (drain(channel, queue), drain(channel, other)) == ([b"mine"], [])


@pytest.mark.parametrize("exchange", ["direct", "fanout", "topic", "headers", "match"])
def test_the_standard_exchanges_exist(channel, exchange):
    kind = "headers" if exchange == "match" else exchange
    channel.exchange_declare(f"amq.{exchange}", passive=True)
    channel.exchange_declare(f"amq.{exchange}", kind, durable=True)


def test_a_direct_exchange_routes_to_every_queue_bound_with_the_key(channel, scratch):
    channel.exchange_declare(scratch, "direct")
    queues = [bound_queue(channel, scratch, key) for key in ("a", "a", "b", "*")]
    channel.basic_publish(scratch, "a", b"x")
    assert [drain(channel, queue) for queue in queues] == [[b"x"], [b"x"], [], []]


def test_a_fanout_exchange_ignores_the_key(channel, scratch):
    channel.exchange_declare(scratch, "fanout")
    queues = [bound_queue(channel, scratch, key) for key in ("", "a", "b")]
    channel.basic_publish(scratch, "c", b"x")
    assert [drain(channel, queue) for queue in queues] == [[b"x"]] * 3


KEYS = ["", "a", "b", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a.", "ab"]


@pytest.mark.parametrize(
    "pattern, matches",
    [
        ("", [""]),
        ("a.b", ["a.b"]),
        ("*", ["a", "b", "ab"]),
        ("a*", []),
        ("a.*", ["a.b", "a.c", "a."]),
        ("a.*.c", ["a.b.c", "a..c"]),
        ("#", KEYS),
        ("#.#", KEYS),
        ("a.#", ["a", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a."]),
        ("#.b", ["b", "a.b"]),
        ("a.#.c", ["a.c", "a.b.c", "a.b.b.c", "a..c"]),
        ("#.b.#", ["b", "a.b", "a.b.c", "a.b.b.c"]),
        ("*.#.*.*", ["a.b.c", "a.b.b.c", "a..c"]),
    ],
)
def test_a_topic_exchange_matches_words(channel, scratch, pattern, matches):
    channel.exchange_declare(scratch, "topic")
    queue = bound_queue(channel, scratch, pattern)
    for key in KEYS:
        channel.basic_publish(scratch, key, key)
    assert [body.decode() for body in drain(channel, queue)] == matches


@pytest.mark.warren_only
def test_a_pattern_with_twelve_hashes_is_answered(channel, scratch):
    channel.exchange_declare(scratch, "topic")
    queue = bound_queue(channel, scratch, "#.a." * 12 + "z")
    channel.basic_publish(scratch, "a." * 59 + "b", b"no")
    channel.basic_publish(scratch, "a." * 59 + "z", b"yes")
    assert drain(channel, queue) == [b"yes"]


HEADERS = {
    "none": None,
    "a": {"a": 1},
    "a+b": {"a": 1, "b": "two"},
    "wrong-a+b": {"a": 2, "b": "two"},
    "x": {"x-c": 3},
    "a+x": {"a": 1, "x-c": 3},
}


@pytest.mark.parametrize(
    "binding, matches",
    [
        ({"a": 1, "b": "two"}, ["a+b"]),
        ({"x-match": "all", "a": 1, "b": "two"}, ["a+b"]),
        ({"x-match": "any", "a": 1, "b": "two"}, ["a", "a+b", "wrong-a+b", "a+x"]),
        ({"x-match": "all"}, list(HEADERS)),
        ({"x-match": "any"}, []),
        ({"x-match": "all", "a": 1, "x-c": 3}, ["a", "a+b", "a+x"]),
        ({"x-match": "any", "x-c": 3}, []),
        ({"x-match": "all-with-x", "a": 1, "x-c": 3}, ["a+x"]),
        ({"x-match": "any-with-x", "x-c": 3}, ["x", "a+x"]),
    ],
    ids=str,
)
def test_a_headers_exchange_matches_headers(channel, scratch, binding, matches):
    channel.exchange_declare(scratch, "headers")
    queue = bound_queue(channel, scratch, arguments=binding)
    for label, headers in HEADERS.items():
        channel.basic_publish(scratch, "", label, pika.BasicProperties(headers=headers))
    assert [body.decode() for body in drain(channel, queue)] == matches


def test_a_queue_with_several_matching_bindings_gets_one_copy(channel, queue, name):
    for pattern in (f"{name}.a", f"{name}.*", f"{name}.#", f"{name}.#"):
        channel.queue_bind(queue, "amq.topic", pattern)
    channel.basic_publish("amq.topic", f"{name}.a", b"once")
    assert drain(channel, queue) == [b"once"]


@pytest.mark.parametrize("kind", ["direct", "fanout", "topic", "headers"])
def test_binding_and_unbinding_take_effect_at_once(channel, queue, scratch, kind):
    channel.exchange_declare(scratch, kind)
    channel.basic_publish(scratch, "key", b"before")
    channel.queue_bind(queue, scratch, "key")
    channel.basic_publish(scratch, "key", b"bound")
    channel.queue_unbind(queue, scratch, "key")
    channel.basic_publish(scratch, "key", b"after")
    assert drain(channel, queue) == [b"bound"]


def test_deleting_an_exchange_removes_its_bindings(channel, scratch):
    channel.exchange_declare(scratch, "fanout")
    queue = bound_queue(channel, scratch)
    channel.exchange_delete(scratch)
    channel.exchange_declare(scratch, "fanout")
    channel.basic_publish(scratch, "", b"x")
    assert drain(channel, queue) == []


def test_an_auto_delete_exchange_goes_with_its_last_binding(channel, scratch):
    channel.exchange_declare(scratch, "fanout", auto_delete=True)
    channel.queue_delete(bound_queue(channel, scratch))
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="NOT_FOUND"):
        channel.exchange_declare(scratch, passive=True)
