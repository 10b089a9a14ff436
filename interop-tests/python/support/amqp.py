"""AMQP 0-9-1 through pika."""

from collections import deque
from contextlib import contextmanager
from typing import NamedTuple

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

from support.waiting import eventually

PERSISTENT = pika.BasicProperties(delivery_mode=2)


class Delivery(NamedTuple):
    method: object
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self):
        return self.method.delivery_tag

    @property
    def headers(self):
        return self.properties.headers or {}

    @property
    def deaths(self):
        """The queue, reason and count of each entry of `x-death`."""
        return [(it["queue"], it["reason"], it["count"]) for it in self.headers["x-death"]]


def connect(broker, user="guest", password="guest", vhost="/"):
    credentials = pika.PlainCredentials(user, password)
    return pika.BlockingConnection(pika.ConnectionParameters(*broker.amqp, vhost, credentials))


def confirming_channel(connection):
    """On this channel a publish has been routed by the time that it returns."""
    channel = connection.channel()
    channel.confirm_delivery()
    return channel


@contextmanager
def channel_to(warren, *login):
    with connect(warren.addresses, *login) as connection:
        yield confirming_channel(connection)


def private_queue(channel):
    return channel.queue_declare("", exclusive=True).method.queue


def bound_queue(channel, exchange, key="", arguments=None):
    queue = private_queue(channel)
    channel.queue_bind(queue, exchange, key, arguments)
    return queue


def fill(channel, queue, *bodies, properties=None):
    for body in bodies:
        channel.basic_publish("", queue, body, properties)


def send(channel, key, body=b"", exchange="", **properties):
    channel.basic_publish(exchange, key, body, pika.BasicProperties(**properties))


def depth(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def await_depth(channel, queue, count):
    eventually(lambda: depth(channel, queue) == count, f"{count} messages in {queue}")


def exists(connection, queue):
    try:
        with connection.channel() as channel:
            channel.queue_declare(queue, passive=True)
    except ChannelClosedByBroker as error:
        # 405 is another connection's exclusive queue.
        return error.reply_code != 404
    return True


def get(channel, queue, auto_ack=True):
    method, properties, body = channel.basic_get(queue, auto_ack)
    return method and Delivery(method, properties, body)


def await_get(channel, queue, auto_ack=True):
    return eventually(lambda: get(channel, queue, auto_ack), f"a message in {queue}")


def reject_next(channel, queue, requeue=False):
    delivery = await_get(channel, queue, auto_ack=False)
    channel.basic_reject(delivery.tag, requeue)
    return delivery


def drain(channel, queue):
    """The bodies that the queue holds now."""
    return bodies(iter(lambda: get(channel, queue), None))


def bodies(deliveries):
    return [delivery.body for delivery in deliveries]


class Consumer:
    def __init__(self, channel, queue, **options):
        self._connection = channel.connection
        self._arrived = deque()
        self.tag = channel.basic_consume(
            queue, lambda _, *parts: self._arrived.append(Delivery(*parts)), **options
        )

    def next(self):
        eventually(
            lambda: self._arrived, "a delivery", lambda: self._connection.process_data_events(0.05)
        )
        return self._arrived.popleft()

    def take(self, count):
        return [self.next() for _ in range(count)]


@contextmanager
def _closes(kind, code, text):
    with pytest.raises(kind) as caught:
        yield
    assert (caught.value.reply_code, caught.value.reply_text) == (code, text)


def closes_channel(code, text):
    return _closes(ChannelClosedByBroker, code, text)


def closes_connection(code, text):
    return _closes(ConnectionClosedByBroker, code, text)


def fails_precondition(text):
    return closes_channel(406, f"PRECONDITION_FAILED - {text}")
