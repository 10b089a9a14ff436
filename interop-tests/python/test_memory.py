"""Memory does not grow with a backlog, or with a client that stops reading."""

import pika
import pytest

from support import amqp
from support.raw_amqp import Confirms, RawAmqp, encode_properties
from support.raw_mqtt import PUBACK, RawMqtt, publish_packet

BODY_SIZE = 64 * 1024
COUNT = 4096
# Half of what each test sends.
LIMIT_MIB = BODY_SIZE * COUNT / 2**20 / 2
WINDOW = 64


def body(number):
    return number.to_bytes(4, "big") * (BODY_SIZE // 4)


@pytest.mark.parametrize("delivery_mode", [1, 2], ids=["transient", "persistent"])
def test_a_backlog_waits_on_disk_and_drains_in_order(warren, delivery_mode):
    properties = encode_properties(pika.BasicProperties(delivery_mode=delivery_mode))
    with amqp.connect(warren.start().addresses) as connection, RawAmqp(warren.addresses) as sender:
        channel = connection.channel()
        channel.queue_declare("backlog", durable=True)
        confirms = Confirms(sender.open().select_confirms())
        for number in range(COUNT):
            sender.publish("", "backlog", body(number), properties)
            confirms.expect()
            if len(confirms.pending) == WINDOW:
                confirms.read()
        confirms.read_all()

        consumer = amqp.Consumer(channel, "backlog", auto_ack=True)
        for number in range(COUNT):
            assert consumer.next().body == body(number)
    assert warren.peak_memory_mib() < LIMIT_MIB


def test_a_qos_0_subscriber_that_never_reads_holds_up_nobody_and_costs_little(warren):
    with RawMqtt(warren.start().addresses) as stalled, RawMqtt(warren.addresses) as sender:
        stalled.connect()
        stalled.subscribe("firehose", qos=0)
        sender.connect()
        for number in range(COUNT):
            sender.sock.sendall(publish_packet("firehose", body(number)))
        assert sender.call(publish_packet("firehose", b"last", packet_id=1))[0] == PUBACK
    assert warren.peak_memory_mib() < LIMIT_MIB
