"""No promise of durability overtakes its `fdatasync`.

strace makes every sync take DELAY longer. A sync that covers a request starts after the request
was sent, so an honest reply takes at least DELAY. A slow machine cannot fail these tests.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import amqp
from support.mqtt import MqttClient
from support.raw_amqp import Confirms, RawAmqp, encode_properties
from support.raw_mqtt import PUBACK, RawMqtt, publish_packet
from support.raw_stream import Key, RawStream
from support.stomp import StompClient
from support.transports import Tcp
from support.waiting import eventually

DELAY_SECONDS = 0.15
COUNT = 12
PERSISTENT = encode_properties(amqp.PERSISTENT)


def start_traced(warren, *options):
    """Starts a broker whose durable queue `jobs` takes the topic `jobs`. Returns the trace file."""
    trace = warren.log_file.with_name("trace")
    warren.wrapper = ["strace", "--daemonize", "--follow-forks", "-qq", "-o", trace, *options]
    with amqp.connect(warren.start().addresses) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs", durable=True)
        channel.queue_bind("jobs", "amq.topic", "jobs")
    return trace


@pytest.fixture
def slow_disk(warren):
    delay = f"--inject=fdatasync:delay_exit={round(DELAY_SECONDS * 1e6)}"
    start_traced(warren, "--trace=fdatasync", delay)
    return warren.addresses


def assert_each_waits_for_a_sync(send, read_replies):
    """Calls `send` with each number, while `read_replies` returns the numbers answered.

    The requests are spread out so that most arrive during a sync that does not cover them.
    """
    sent_at, waited = {}, {}

    def send_all():
        for number in range(1, COUNT + 1):
            sent_at[number] = time.monotonic()
            send(number)
            time.sleep(DELAY_SECONDS / 4)

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send_all)
        while len(waited) < COUNT:
            for number in read_replies():
                waited[number] = time.monotonic() - sent_at[number]
        sending.result()
    assert min(waited.values()) >= DELAY_SECONDS, waited


def assert_waits_for_a_sync(operation, *arguments, **options):
    sent_at = time.monotonic()
    operation(*arguments, **options)
    assert time.monotonic() - sent_at >= DELAY_SECONDS, operation


def test_a_streams_confirm_waits_for_its_sync(slow_disk):
    with RawStream(slow_disk) as client:
        client.open().ask(Key.CREATE, "log", {})
        client.ask(Key.DECLARE_PUBLISHER, 0, "", "log")
        assert_each_waits_for_a_sync(lambda number: client.send([b""], number), client.confirmed)


def test_a_confirm_waits_for_its_sync(slow_disk):
    with RawAmqp(slow_disk) as client:
        confirms = Confirms(client.open().select_confirms())
        for number in range(1, COUNT + 1):
            confirms.expect(number)
        assert_each_waits_for_a_sync(
            lambda _: client.publish("", "jobs", b"x", PERSISTENT), confirms.read
        )


def test_confirms_that_need_no_sync_do_not_carry_along_one_that_does(slow_disk):
    with RawAmqp(slow_disk) as client:
        confirms = Confirms(client.open().select_confirms())
        for number in range(1, COUNT + 1):
            confirms.expect(number)
            confirms.expect(None)

        def send_pair(_):
            client.publish("", "jobs", b"persistent", PERSISTENT)
            client.publish("", "nowhere", b"unroutable")

        assert_each_waits_for_a_sync(send_pair, lambda: filter(None, confirms.read()))


def test_a_puback_waits_for_its_sync(slow_disk):
    with RawMqtt(slow_disk) as client:
        client.connect()

        def read_puback():
            kind, packet_id = client.read_packet()
            assert kind == PUBACK
            return [int.from_bytes(packet_id, "big")]

        assert_each_waits_for_a_sync(
            lambda number: client.sock.sendall(publish_packet("jobs", b"x", number)), read_puback
        )


def test_a_stomp_receipt_waits_for_its_sync(slow_disk):
    headers = {"destination": "/topic/jobs", "persistent": "true"}
    with StompClient(Tcp(slow_disk)) as client:
        client.connect()
        assert_each_waits_for_a_sync(
            lambda number: client.write("SEND", headers | {"receipt": number}, b"x"),
            lambda: [int(client.read().headers["receipt-id"])],
        )


def test_the_reply_to_a_durable_change_waits_for_its_sync(warren, slow_disk):
    with amqp.connect(slow_disk) as connection:
        channel = connection.channel()
        assert_waits_for_a_sync(channel.queue_declare, "orders", durable=True)
        assert_waits_for_a_sync(channel.exchange_declare, "events", durable=True)
        assert_waits_for_a_sync(channel.queue_bind, "orders", "events", "key")
        assert_waits_for_a_sync(channel.queue_unbind, "orders", "events", "key")
        assert_waits_for_a_sync(channel.exchange_delete, "events")
        assert_waits_for_a_sync(channel.queue_delete, "orders")
    with closing(MqttClient(slow_disk, "device", clean=False)) as device:
        assert_waits_for_a_sync(device.subscribe, "commands")
    assert_waits_for_a_sync(warren.ctl, "add_vhost", "shop")


def test_the_file_that_is_synced_is_the_one_that_the_message_was_written_to(warren):
    calls = "--trace=write,writev,pwrite64,pwritev,pwritev2,fdatasync"
    trace = start_traced(warren, calls, "--decode-fds=path", "--string-limit=8192")
    with amqp.connect(warren.addresses) as connection:
        amqp.confirming_channel(connection).basic_publish("", "jobs", b"needle", amqp.PERSISTENT)
    # Killed, so that the sync of a clean stop cannot stand in for a missing one.
    warren.kill()
    written_then_synced = r"(?s)write\w*\(\d+<([^>]*/log/[^>]*)>[^\n]*needle.*fdatasync\(\d+<\1>"
    eventually(lambda: re.search(written_then_synced, trace.read_text()), "the sync in the trace")


def test_one_setting_turns_the_sync_off(warren):
    trace = start_traced(
        warren.configure("warren.sync_before_confirm = false"), "--trace=fdatasync"
    )
    with amqp.connect(warren.addresses) as connection:
        channel = amqp.confirming_channel(connection)
        amqp.fill(channel, "jobs", *[b"x"] * 200, properties=amqp.PERSISTENT)
    assert trace.read_text().count("fdatasync(") < 200
