"""The kinds of classic queue, and their lifetimes."""

import pytest

from support.amqp import Consumer, await_depth, closes_channel, depth, drain, exists, fill, get
from support.waiting import eventually


def test_server_named_queues_get_distinct_names(channel):
    names = {channel.queue_declare("", exclusive=True).method.queue for _ in range(3)}
    assert len(names) == 3
    assert all(name.startswith("amq.gen-") for name in names)


def test_an_empty_name_means_the_queue_last_declared_on_the_channel(channel, queue):
    fill(channel, queue, b"x")
    assert get(channel, "").body == b"x"


@pytest.mark.parametrize("durable", [True, False], ids=["durable", "transient"])
def test_a_queue_outlives_the_connection_that_declared_it(connect, channel, scratch, durable):
    with connect() as first:
        declaring = first.channel()
        declaring.queue_declare(scratch, durable=durable)
        fill(declaring, scratch, b"kept")
    await_depth(channel, scratch, 1)


def test_a_redeclare_reports_messages_and_consumers(channel, scratch):
    channel.queue_declare(scratch, durable=True)
    fill(channel, scratch, b"1", b"2", b"3")
    channel.basic_qos(prefetch_count=1)
    Consumer(channel, scratch).next()
    reply = channel.queue_declare(scratch, durable=True).method
    assert (reply.queue, reply.message_count, reply.consumer_count) == (scratch, 2, 1)


def test_an_exclusive_queue_goes_with_its_connection(connect, connection, name):
    with connect() as owner:
        owner.channel().queue_declare(name, exclusive=True)
        assert exists(connection, name)
    eventually(lambda: not exists(connection, name), "the queue to go")


def test_an_exclusive_queue_is_locked_against_other_connections(connect, channel, name):
    channel.queue_declare(name, exclusive=True)
    with closes_channel(
        405,
        f"RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '{name}' in vhost '/'. "
        "It could be originally declared on another connection or the exclusive property value "
        "does not match that of the original declaration.",
    ):
        Consumer(connect().channel(), name)


def test_anyone_can_publish_to_an_exclusive_queue(connect, channel, queue):
    fill(connect().channel(), queue, b"reply")
    assert Consumer(channel, queue).next().body == b"reply"


def test_an_auto_delete_queue_goes_with_its_last_consumer(connection, channel, scratch):
    channel.queue_declare(scratch, auto_delete=True)
    first, second = Consumer(channel, scratch), Consumer(channel, scratch)
    channel.basic_cancel(first.tag)
    assert exists(connection, scratch)
    channel.basic_cancel(second.tag)
    eventually(lambda: not exists(connection, scratch), "the queue to go")


def test_an_auto_delete_queue_stays_until_it_has_had_a_consumer(connect, connection, scratch):
    with connect() as first:
        first.channel().queue_declare(scratch, auto_delete=True)
    assert exists(connection, scratch)


def test_a_purge_counts_ready_messages_and_spares_unacked_ones(channel, queue):
    fill(channel, queue, b"held", b"2", b"3")
    held = get(channel, queue, auto_ack=False)
    assert channel.queue_purge(queue).method.message_count == 2
    assert depth(channel, queue) == 0
    channel.basic_reject(held.tag)
    assert drain(channel, queue) == [b"held"]


def test_a_deleted_queue_leaves_neither_messages_nor_bindings(channel, scratch):
    channel.queue_declare(scratch, durable=True)
    channel.queue_bind(scratch, "amq.direct", scratch)
    fill(channel, scratch, b"1", b"2")
    assert channel.queue_delete(scratch).method.message_count == 2
    channel.queue_declare(scratch, durable=True)
    channel.basic_publish("amq.direct", scratch, b"3")
    assert drain(channel, scratch) == []


def test_removing_what_does_not_exist_succeeds(channel, queue, name):
    assert channel.queue_delete(name).method.message_count == 0
    channel.exchange_delete(name)
    channel.queue_unbind(queue, "amq.direct", name)


def test_celerys_queue_name_and_global_prefetch_are_accepted(channel, name):
    queue = f"celery@{name}.celery.pidbox"
    channel.queue_declare(queue, durable=False, auto_delete=True)
    channel.basic_qos(prefetch_count=4, global_qos=True)
    fill(channel, queue, b"ping")
    assert Consumer(channel, queue).next().body == b"ping"
