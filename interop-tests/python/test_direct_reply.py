"""Direct reply-to: replies with no queue."""

import pytest
from pika.exceptions import UnroutableError

from support.amqp import Consumer, confirming_channel, exists, fails_precondition, get, send
from support.waiting import eventually

REPLY_TO = "amq.rabbitmq.reply-to"


def ask(channel, queue):
    """The consumer of replies, and the address that the server sees."""
    replies = Consumer(channel, REPLY_TO, auto_ack=True)
    send(channel, queue, reply_to=REPLY_TO)
    return replies, get(channel, queue).properties.reply_to


def test_each_reply_reaches_the_channel_that_asked(connect, connection, queue):
    callers = [ask(confirming_channel(connection), queue) for _ in range(2)]
    server = confirming_channel(connect())
    for _, address in callers:
        assert address.startswith(REPLY_TO + ".")
        send(server, address, address, correlation_id="7")
    for replies, address in callers:
        method, properties, body = replies.next()
        assert (method.routing_key, body) == (address, address.encode())
        assert properties.correlation_id == "7"


def test_the_address_looks_like_a_queue_while_the_caller_listens(connect, channel, queue):
    replies, address = ask(channel, queue)
    server = connect()
    found = server.channel().queue_declare(address, passive=True).method
    assert (found.message_count, found.consumer_count) == (0, 1)
    confirming_channel(server).basic_publish("", address, b"", mandatory=True)
    replies.next()
    channel.basic_cancel(replies.tag)
    eventually(lambda: not exists(server, address), "the address to go")


def test_a_reply_to_an_earlier_consumer_does_not_reach_a_later_one(channel, queue):
    replies, stale = ask(channel, queue)
    channel.basic_cancel(replies.tag)
    replies, address = ask(channel, queue)
    send(channel, stale, b"stale")
    send(channel, address, b"fresh")
    assert replies.next().body == b"fresh"


def test_a_mandatory_reply_to_a_made_up_address_is_returned(channel):
    with pytest.raises(UnroutableError):
        channel.basic_publish("", f"{REPLY_TO}.a.b", b"", mandatory=True)


def test_the_pseudo_queue_can_be_declared(channel):
    assert channel.queue_declare(REPLY_TO).method.consumer_count == 1


def test_a_channel_needs_exactly_one_reply_consumer_that_does_not_ack(connection, channel, queue):
    with fails_precondition("fast reply consumer does not exist"):
        send(confirming_channel(connection), queue, reply_to=REPLY_TO)
    with fails_precondition("reply consumer cannot acknowledge"):
        Consumer(connection.channel(), REPLY_TO)
    Consumer(channel, REPLY_TO, auto_ack=True)
    with fails_precondition("reply consumer already set"):
        Consumer(channel, REPLY_TO, auto_ack=True)
