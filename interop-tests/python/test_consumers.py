"""Who gets a message: priorities, exclusive and single active consumers, prefetch and recovery."""

import pytest
from pika import spec

from support.amqp import (
    Consumer,
    await_get,
    bodies,
    channel_to,
    closes_channel,
    closes_connection,
    depth,
    drain,
    fails_precondition,
    fill,
    get,
)
from support.raw_amqp import RawAmqp
from support.topology import declare, x
from support.waiting import eventually, stopwatch


def test_a_lower_priority_gets_only_what_a_higher_has_no_room_for(channel, new_queue):
    queue = new_queue()
    channel.basic_qos(prefetch_count=2)
    low, usual, high = (
        Consumer(channel, queue, arguments=it) for it in (x(priority=-1), None, x(priority=5))
    )
    fill(channel, queue, b"1", b"2", b"3", b"4", b"5")
    assert bodies(high.take(2) + usual.take(2) + low.take(1)) == [b"1", b"2", b"3", b"4", b"5"]


def test_a_consumers_priority_must_be_an_integer(channel, queue):
    with fails_precondition(
        f"invalid arg 'x-priority' for queue '{queue}' in vhost '/': "
        '"expected integer, got longstr"'
    ):
        Consumer(channel, queue, arguments=x(priority="high"))


def in_exclusive_use(queue):
    return closes_channel(403, f"ACCESS_REFUSED - queue '{queue}' in vhost '/' in exclusive use")


@pytest.mark.parametrize("first, second", [(True, False), (False, True), (True, True)])
def test_an_exclusive_consumer_is_the_only_one(connection, channel, queue, first, second):
    holder = Consumer(channel, queue, exclusive=first)
    with in_exclusive_use(queue):
        Consumer(connection.channel(), queue, exclusive=second)
    channel.basic_cancel(holder.tag)
    Consumer(channel, queue, exclusive=second)


def test_a_single_active_consumer_cannot_be_exclusive(channel, new):
    queue = new.queue(single_active_consumer=True)
    with in_exclusive_use(queue):
        Consumer(channel, queue, exclusive=True)


def test_the_single_active_consumer_gets_everything_until_it_cancels(channel, new_queue):
    queue = new_queue(single_active_consumer=True)
    channel.basic_qos(prefetch_count=1)
    active, waiting = Consumer(channel, queue), Consumer(channel, queue)
    fill(channel, queue, b"1", b"2", b"3")
    for body in (b"1", b"2", b"3"):
        delivery = active.next()
        assert delivery.body == body
        channel.basic_ack(delivery.tag)
    channel.basic_cancel(active.tag)
    fill(channel, queue, b"4")
    assert waiting.next().body == b"4"


@pytest.mark.warren_only
def test_order_is_kept_when_the_single_active_consumer_closes(connect, channel, new_queue):
    queue, leaving = new_queue(single_active_consumer=True), connect().channel()
    leaving.basic_qos(prefetch_count=5)
    active, waiting = Consumer(leaving, queue), Consumer(channel, queue)
    sent = [b"%d" % number for number in range(20)]
    fill(channel, queue, *sent)
    active.take(5)
    leaving.close()
    assert bodies(waiting.take(20)) == sent


def test_a_cancelled_consumer_that_keeps_its_messages_does_not_stall_the_next(channel, new_queue):
    queue = new_queue(single_active_consumer=True)
    first, second = Consumer(channel, queue), Consumer(channel, queue)
    fill(channel, queue, b"1")
    first.next()
    channel.basic_cancel(first.tag)
    fill(channel, queue, b"2")
    assert second.next().body == b"2"


def test_on_a_quorum_queue_a_higher_priority_takes_over_once_all_is_settled(channel, new):
    queue = new.queue(queue_type="quorum", single_active_consumer=True)
    first = Consumer(channel, queue)
    fill(channel, queue, b"1")
    held = first.next()
    higher = Consumer(channel, queue, arguments=x(priority=1))
    fill(channel, queue, b"2")
    assert depth(channel, queue) == 1
    channel.basic_ack(held.tag)
    assert higher.next().body == b"2"


def test_on_a_classic_queue_a_higher_priority_waits_its_turn(channel, new):
    queue = new.queue(single_active_consumer=True)
    first = Consumer(channel, queue)
    Consumer(channel, queue, arguments=x(priority=1))
    fill(channel, queue, b"1")
    assert first.next().body == b"1"


def test_a_consumer_is_told_that_its_queue_was_deleted(connect, connection, channel, new_queue):
    queue, cancelled = new_queue(), []
    channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    consumer = Consumer(channel, queue)
    fill(channel, queue, b"")
    held = consumer.next()
    connect().channel().queue_delete(queue)
    eventually(lambda: cancelled, "basic.cancel", lambda: connection.process_data_events(0.05))
    assert cancelled == [consumer.tag]
    channel.basic_ack(held.tag)
    channel.basic_qos()


def test_a_global_prefetch_is_shared_by_the_channels_consumers(channel, new):
    first, second = new.queue(), new.queue()
    channel.basic_qos(prefetch_count=2)
    channel.basic_qos(prefetch_count=3, global_qos=True)
    for queue in (first, second):
        fill(channel, queue, b"1", b"2", b"3")
    Consumer(channel, first).take(2)
    late = Consumer(channel, second)
    held = late.next()
    assert (get(channel, first).body, get(channel, second).body) == (b"3", b"2")
    channel.basic_ack(held.tag)
    assert late.next().body == b"3"


@pytest.mark.parametrize(
    "change",
    [{"prefetch_count": 2, "global_qos": True}, {"global_qos": True}, {"prefetch_count": 1}],
    ids=["raised", "lifted", "replaced by a per-consumer one"],
)
def test_a_change_of_global_prefetch_reaches_existing_consumers(channel, queue, change):
    channel.basic_qos(prefetch_count=1, global_qos=True)
    fill(channel, queue, b"1", b"2")
    consumer = Consumer(channel, queue)
    consumer.next()
    channel.basic_qos(**change)
    assert consumer.next().body == b"2"


def test_a_change_of_per_consumer_prefetch_does_not(channel, new_queue):
    queue = new_queue()
    channel.basic_qos(prefetch_count=1)
    fill(channel, queue, b"1", b"2")
    Consumer(channel, queue).next()
    channel.basic_qos(prefetch_count=5)
    assert drain(channel, queue) == [b"2"]


def test_recover_redelivers_all_that_is_unacked_under_new_tags(channel, new_queue):
    queue = new_queue()
    fill(channel, queue, b"1", b"2", b"3")
    consumer = Consumer(channel, queue)
    channel.basic_ack(consumer.take(3)[1].tag)
    channel.basic_recover(requeue=True)
    again = [(it.body, it.tag, it.method.redelivered) for it in consumer.take(2)]
    assert again == [(b"1", 4, True), (b"3", 5, True)]
    with fails_precondition("unknown delivery tag 1"):
        channel.basic_ack(1)
        channel.basic_qos()


def test_recover_async_has_no_reply(raw_amqp, channel, new):
    queue = new.queue()
    fill(channel, queue, b"x")
    raw_amqp.open().call(spec.Basic.Get(queue=queue), spec.Basic.GetOk)
    raw_amqp.read_content()
    raw_amqp.send(spec.Basic.RecoverAsync(requeue=True))
    assert raw_amqp.call(spec.Basic.Get(queue=queue), spec.Basic.GetOk).redelivered


def test_recover_without_requeue_is_not_implemented(channel):
    with closes_connection(540, "NOT_IMPLEMENTED - requeue=false"):
        channel.basic_recover(requeue=False)


# RabbitMQ looks only once a minute.
@pytest.mark.warren_only
@pytest.mark.parametrize("source", ["configuration", "argument", "policy"])
def test_a_delivery_held_too_long_closes_its_channel_and_returns(warren, queue_type, source):
    warren.configure("consumer_timeout = 200" if source == "configuration" else "").start()
    if source == "policy":
        warren.ctl("set_policy", "timeout", "jobs", '{"consumer-timeout":200}')
    arguments = {"consumer_timeout": 200} if source == "argument" else {}
    with channel_to(warren) as channel:
        declare(channel, "jobs", queue_type=queue_type, **arguments)
        fill(channel, "jobs", b"")
        elapsed_ms = stopwatch()
        with RawAmqp(warren.addresses) as slow:
            slow.open().call(spec.Basic.Get(queue="jobs"), spec.Basic.GetOk)
            slow.read_content()
            close = slow.expect(spec.Channel.Close)
            assert elapsed_ms() >= 200
            assert close.reply_text.startswith(
                "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. "
                "Timeout value used: 200 ms."
            )
            slow.send(spec.Channel.CloseOk())
            assert await_get(channel, "jobs").method.redelivered
