"""Consumers, prefetch, acknowledgements and redelivery."""

import pytest
from pika import spec

from support.amqp import Consumer, await_depth, bodies, depth, drain, fill, get


def numbered(count):
    return [str(number).encode() for number in range(count)]


def test_messages_arrive_in_order_with_rising_tags(channel, queue):
    fill(channel, queue, *numbered(100))
    deliveries = Consumer(channel, queue, consumer_tag="mine").take(100)
    assert bodies(deliveries) == numbered(100)
    assert [delivery.tag for delivery in deliveries] == list(range(1, 101))
    first = deliveries[0].method
    assert (first.consumer_tag, first.exchange, first.routing_key) == ("mine", "", queue)
    assert not first.redelivered


def test_the_server_names_a_consumer_that_has_no_tag(raw_amqp):
    raw_amqp.open().call(spec.Queue.Declare(exclusive=True), spec.Queue.DeclareOk)
    reply = raw_amqp.call(spec.Basic.Consume(), spec.Basic.ConsumeOk)
    assert reply.consumer_tag.startswith("amq.ctag-")


def test_consumers_take_turns(connection, channel, queue):
    consumers = [Consumer(connection.channel(), queue) for _ in range(3)]
    fill(channel, queue, *numbered(9))
    shares = sorted(bodies(consumer.take(3)) for consumer in consumers)
    assert shares == [numbered(9)[turn::3] for turn in range(3)]


def test_prefetch_holds_messages_back_until_an_ack(channel, queue):
    fill(channel, queue, *numbered(5))
    channel.basic_qos(prefetch_count=2)
    consumer = Consumer(channel, queue)
    first, _ = consumer.take(2)
    assert depth(channel, queue) == 3
    channel.basic_ack(first.tag)
    assert consumer.next().body == b"2"
    assert depth(channel, queue) == 2


def test_a_consumer_at_its_prefetch_is_passed_over(connection, channel, queue):
    channel.basic_qos(prefetch_count=1)
    busy = Consumer(channel, queue)
    fill(channel, queue, b"slow")
    assert busy.next().body == b"slow"
    idle = Consumer(connection.channel(), queue)
    fill(channel, queue, *numbered(4))
    assert bodies(idle.take(4)) == numbered(4)


def test_prefetch_does_not_limit_a_consumer_that_never_acks(connection, channel, queue):
    fill(channel, queue, *numbered(5))
    with connection.channel() as consuming:
        consuming.basic_qos(prefetch_count=1)
        assert bodies(Consumer(consuming, queue, auto_ack=True).take(5)) == numbered(5)
    assert drain(channel, queue) == []


@pytest.mark.parametrize(
    "tag, multiple, left",
    [(2, False, [b"0", b"2", b"3"]), (3, True, [b"3"]), (0, True, [])],
    ids=["one", "up to a tag", "all"],
)
def test_only_what_was_not_acked_returns_when_a_channel_closes(
    connection, channel, queue, tag, multiple, left
):
    fill(channel, queue, *numbered(5))
    with connection.channel() as consuming:
        for _ in range(4):
            get(consuming, queue, auto_ack=False)
        consuming.basic_ack(tag, multiple)
    await_depth(channel, queue, len(left) + 1)
    assert drain(channel, queue) == [*left, b"4"]


@pytest.mark.parametrize("refusal", ["basic_reject", "basic_nack"])
def test_a_refused_message_is_redelivered_first_and_marked(channel, queue, refusal):
    fill(channel, queue, b"first", b"second")
    channel.basic_qos(prefetch_count=1)
    consumer = Consumer(channel, queue)
    getattr(channel, refusal)(consumer.next().tag, requeue=True)
    again = consumer.next()
    assert (again.body, again.method.redelivered, again.tag) == (b"first", True, 2)


@pytest.mark.parametrize("refusal", ["basic_reject", "basic_nack"])
def test_a_message_refused_without_requeue_is_gone(channel, queue, refusal):
    fill(channel, queue, b"first", b"second")
    getattr(channel, refusal)(get(channel, queue, auto_ack=False).tag, requeue=False)
    assert drain(channel, queue) == [b"second"]


def test_a_multiple_nack_returns_all_up_to_its_tag(channel, queue):
    fill(channel, queue, *numbered(4))
    held = [get(channel, queue, auto_ack=False) for _ in range(3)]
    channel.basic_nack(held[1].tag, multiple=True)
    assert drain(channel, queue) == [b"0", b"1", b"3"]


def test_messages_returned_out_of_order_regain_their_places(channel, queue):
    fill(channel, queue, *numbered(5))
    held = [get(channel, queue, auto_ack=False) for _ in range(4)]
    for index in (2, 0, 3, 1):
        channel.basic_reject(held[index].tag)
    assert drain(channel, queue) == numbered(5)


def test_a_lost_connections_messages_are_redelivered_in_order(channel, raw_amqp, scratch):
    channel.queue_declare(scratch, durable=True)
    fill(channel, scratch, *numbered(5))
    raw_amqp.open().call(spec.Basic.Qos(prefetch_count=3), spec.Basic.QosOk)
    raw_amqp.call(spec.Basic.Consume(queue=scratch), spec.Basic.ConsumeOk)
    for _ in range(3):
        raw_amqp.expect(spec.Basic.Deliver)
        raw_amqp.read_content()
    raw_amqp.sock.close()
    await_depth(channel, scratch, 5)
    deliveries = Consumer(channel, scratch).take(5)
    assert bodies(deliveries) == numbered(5)
    assert [delivery.method.redelivered for delivery in deliveries] == [True] * 3 + [False] * 2


def test_a_cancelled_consumer_gets_no_more_but_can_still_ack(channel, queue):
    fill(channel, queue, b"before")
    consumer = Consumer(channel, queue)
    held = consumer.next()
    channel.basic_cancel(consumer.tag)
    fill(channel, queue, b"after")
    channel.basic_ack(held.tag)
    assert drain(channel, queue) == [b"after"]


def test_get_says_how_many_are_left_and_when_there_are_none(channel, queue):
    fill(channel, queue, b"a", b"b")
    assert [get(channel, queue).method.message_count for _ in range(2)] == [1, 0]
    assert get(channel, queue) is None
