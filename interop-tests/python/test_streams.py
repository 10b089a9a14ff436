"""Streams as a type of queue, over AMQP 0-9-1 and STOMP."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from pika.exceptions import ChannelClosedByBroker

from support.amqp import (
    Consumer,
    await_depth,
    bodies,
    channel_to,
    closes_connection,
    connect,
    depth,
    fails_precondition,
    fill,
    send,
)
from support.topology import dead_letters_to, declare, x
from support.waiting import eventually

ABC = [b"a", b"b", b"c"]


@pytest.fixture
def new_stream(new):
    return partial(new.queue, queue_type="stream")


@pytest.fixture
def stream(new_stream, channel):
    """Holds ABC, each in a chunk of its own."""
    fill(channel, name := new_stream(), *ABC)
    return name


def read(channel, stream, prefetch=100, **arguments):
    channel.basic_qos(prefetch_count=prefetch)
    return Consumer(channel, stream, arguments=x(**arguments))


@pytest.mark.parametrize(
    "start, expected",
    [
        ("first", b"abcd"),
        ("last", b"cd"),
        ("next", b"d"),
        (1, b"bcd"),
        ("1h", b"abcd"),
        (timedelta(hours=-1), b"abcd"),
        (timedelta(hours=1), b"d"),
    ],
)
def test_a_consumer_starts_where_it_asks(channel, stream, start, expected):
    if isinstance(start, timedelta):
        start = datetime.now(UTC) + start
    consumer = read(channel, stream, stream_offset=start)
    fill(channel, stream, b"d")
    deliveries = consumer.take(len(expected))
    assert b"".join(bodies(deliveries)) == expected
    assert deliveries[-1].headers["x-stream-offset"] == 3


def test_an_offset_that_is_yet_to_come_is_waited_for(channel, stream):
    consumer = read(channel, stream, stream_offset=4)
    fill(channel, stream, b"d", b"e")
    assert consumer.next().body == b"e"


def test_settling_in_any_way_gives_credit_and_leaves_the_stream_as_it_is(channel, stream):
    for settle in (channel.basic_ack, channel.basic_nack, channel.basic_reject):
        consumer = read(channel, stream, prefetch=1, stream_offset="first")
        for body in ABC:
            delivery = consumer.next()
            assert delivery.body == body
            settle(delivery.tag)
        channel.basic_cancel(consumer.tag)


def test_a_long_stream_arrives_whole_and_in_order(connection, new_stream):
    stream, channel = new_stream(stream_max_segment_size_bytes=300_000), connection.channel()
    sent = [b"%1000d" % number for number in range(2000)]
    fill(channel, stream, *sent)
    consumer = read(channel, stream, prefetch=2000, stream_offset=0)
    assert bodies(consumer.take(len(sent))) == sent


def test_a_routed_message_keeps_its_address_and_properties_and_never_expires(channel, new):
    stream, exchange = new.queue(queue_type="stream"), new.exchange("fanout")
    channel.queue_bind(stream, exchange)
    properties = {"message_id": "m", "content_type": "a/b", "expiration": "0", "priority": 3}
    send(channel, "key", b"body", exchange, headers={"n": 1}, **properties)
    delivery = read(channel, stream, stream_offset="first").next()
    assert (delivery.method.exchange, delivery.method.routing_key) == (exchange, "key")
    assert {name: getattr(delivery.properties, name) for name in properties} == properties
    assert (delivery.body, delivery.headers["n"]) == (b"body", 1)


@pytest.mark.warren_only
def test_table_and_array_headers_are_kept(channel, stream):
    headers = {"table": {"a": [1, "b"]}, "array": [{"c": True}]}
    send(channel, stream, headers=headers)
    assert read(channel, stream, stream_offset=3).next().headers == headers | x(stream_offset=3)


def test_dead_letters_can_go_to_a_stream(channel, new, stream):
    fill(channel, new.queue(message_ttl=0, **dead_letters_to(stream)), b"dead")
    assert read(channel, stream, stream_offset=3).next().body == b"dead"


@pytest.mark.parametrize("unfiltered, expected", [(False, [b"red"]), (True, [*ABC, b"red"])])
def test_a_filter_skips_chunks_with_other_values(channel, stream, unfiltered, expected):
    for colour in ("blue", "red"):
        send(channel, stream, colour.encode(), headers=x(stream_filter_value=colour))
    wanted = {"stream_filter": ["red"], "stream_match_unfiltered": unfiltered}
    consumer = read(channel, stream, stream_offset="first", **wanted)
    assert bodies(consumer.take(len(expected))) == expected


def test_deleting_it_cancels_its_consumers(connection, channel, stream):
    cancelled = []
    channel.add_on_cancel_callback(cancelled.append)
    read(channel, stream, prefetch=1, stream_offset="first").next()
    connection.channel().queue_delete(stream)
    eventually(lambda: cancelled, "the cancel", lambda: connection.process_data_events(0.05))


@pytest.mark.parametrize(
    "arguments, text",
    [
        pytest.param({"max_age": "soon"}, "invalid arg 'x-max-age'", marks=pytest.mark.warren_only),
        ({"max_length": 1}, "invalid arg 'x-max-length' .* of queue type rabbit_stream_queue"),
        ({"stream_filter_size_bytes": 8}, ".*x-stream-filter-size-bytes"),
    ],
)
def test_a_bad_argument_is_named(channel, name, arguments, text):
    with pytest.raises(ChannelClosedByBroker, match=f"406, .PRECONDITION_FAILED - {text}"):
        declare(channel, name, queue_type="stream", **arguments)


def test_it_must_be_durable(channel, name):
    with fails_precondition(f"invalid property 'non-durable' for queue '{name}' in vhost '/'"):
        channel.queue_declare(name, arguments=x(queue_type="stream"))


def test_what_makes_no_sense_for_a_log_is_refused(connect, stream):
    it = f"queue '{stream}' in vhost '/'"
    with fails_precondition(f"consumer prefetch count is not set for stream {it}"):
        read(connect().channel(), stream, prefetch=0)
    with closes_connection(540, f"NOT_IMPLEMENTED - basic.get not supported by stream queues {it}"):
        connect().channel().basic_get(stream)
    text = f"NOT_IMPLEMENTED - queue.purge not supported by stream queues {it}"
    with closes_connection(540, text):
        connect().channel().queue_purge(stream)
    (channel := connect().channel()).basic_qos(prefetch_count=1)
    text = f"NOT_IMPLEMENTED - automatic acknowledgement not supported by stream {it}"
    with closes_connection(540, text):
        Consumer(channel, stream, auto_ack=True)


def test_stomp_reads_from_an_offset_with_a_filter(stomp, stream):
    client = stomp()
    client.send(f"/amq/queue/{stream}", b"red", {"x-stream-filter-value": "red"})
    for headers, offset in [
        ({"x-stream-offset": "offset=1"}, "1"),
        ({"x-stream-offset": "timestamp=1", "x-stream-filter": "green,red"}, "3"),
    ]:
        reader = stomp()
        reader.subscribe(f"/amq/queue/{stream}", "client", headers | {"prefetch-count": 1})
        assert reader.next().headers["x-stream-offset"] == offset


def test_records_survive_a_restart_and_a_deleted_streams_do_not(warren, restart):
    with channel_to(warren) as channel:
        for name in ("kept", "deleted"):
            fill(channel, declare(channel, name, queue_type="stream").queue, *ABC)
        channel.queue_delete("deleted")
    restart()
    with channel_to(warren) as channel:
        assert declare(channel, "deleted", queue_type="stream").message_count == 0
        assert bodies(read(channel, "kept", stream_offset="first").take(3)) == ABC


@pytest.mark.parametrize("limit", [{"max-length-bytes": 1}, {"max-age": "1s"}])
def test_a_policy_trims_an_idle_stream_down_to_its_last_segment(warren, limit):
    with channel_to(warren.start()) as channel:
        declare(channel, "s", queue_type="stream", stream_max_segment_size_bytes=1)
        fill(channel, "s", *ABC)
        assert depth(channel, "s") == 3
        warren.ctl("set_policy", "--apply-to", "streams", "trim", "s", json.dumps(limit))
        await_depth(channel, "s", 1)
        assert read(channel, "s", stream_offset="first").next().body == b"c"
    eventually(lambda: len(list((warren.data_dir / "streams").iterdir())) == 1, "the files to go")


def test_it_can_be_the_default_type(warren):
    with connect(warren.configure("default_queue_type = stream").start().addresses) as connection:
        declare(connection.channel(), "s")
        assert warren.ctl("list_queues", "--silent", "type").stdout == "stream\n"
