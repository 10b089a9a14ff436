"""Memory and disk alarms: publishers block, consumers go on."""

from typing import NamedTuple

import pytest
from pika import spec

from support.amqp import Consumer, await_get, channel_to, drain, fails_precondition, fill
from support.raw_amqp import HEARTBEAT, RawAmqp
from support.stomp import StompClient, encode
from support.topology import declare
from support.waiting import eventually, stopwatch


class Alarm(NamedTuple):
    reason: str
    status: str
    setting: str
    raising: list[str]
    clearing: list[str]

    def turn_on(self, warren):
        warren.ctl(*self.raising)
        self.await_on(warren)

    def await_on(self, warren):
        eventually(lambda: self.status in warren.ctl("status").stdout, "the alarm")


MEMORY = Alarm(
    "low on memory",
    "Memory alarm on node",
    "vm_memory_high_watermark.absolute = 1kB",
    ["set_vm_memory_high_watermark", "absolute", "1kB"],
    ["set_vm_memory_high_watermark", "0.6"],
)
DISK = Alarm(
    "low on disk",
    "Free disk space alarm on node",
    "disk_free_limit.absolute = 1000000000GB",
    ["set_disk_free_limit", "1000000000GB"],
    ["set_disk_free_limit", "1MB"],
)
EACH_ALARM = pytest.mark.parametrize("alarm", [MEMORY, DISK], ids=["memory", "disk"])


def publisher(warren, told=True):
    client = RawAmqp(warren.addresses)
    client.capabilities["connection.blocked"] = told
    return client.open().select_confirms()


@EACH_ALARM
def test_an_alarm_blocks_publishers_and_lets_consumers_go_on(warren, alarm):
    with channel_to(warren.start()) as channel:
        declare(channel, "jobs")
        fill(channel, "jobs", b"1", b"2")
    alarm.turn_on(warren)
    with publisher(warren) as blocked, channel_to(warren) as channel:
        blocked.publish("", "jobs", b"3")
        assert blocked.expect(spec.Connection.Blocked).reason == alarm.reason

        channel.basic_qos(prefetch_count=1)
        consumer = Consumer(channel, "jobs")
        for body in (b"1", b"2"):
            delivery = consumer.next()
            assert delivery.body == body
            channel.basic_ack(delivery.tag)
        channel.basic_cancel(consumer.tag)
        assert drain(channel, "jobs") == []

        warren.ctl(*alarm.clearing)
        assert await_get(channel, "jobs").body == b"3"
    assert alarm.status not in warren.ctl("status").stdout


@EACH_ALARM
def test_a_configured_threshold_raises_the_alarm_and_its_end_is_announced(warren, alarm):
    alarm.await_on(warren.configure(alarm.setting).start())
    with publisher(warren) as blocked:
        blocked.publish("", "nowhere", b"x")
        blocked.expect(spec.Connection.Blocked)
        warren.ctl(*alarm.clearing)
        blocked.expect(spec.Connection.Unblocked)
        assert blocked.expect(spec.Basic.Ack).delivery_tag == 1


def test_a_client_that_did_not_ask_is_not_told(warren):
    MEMORY.turn_on(warren.start())
    with publisher(warren, told=False) as untold, publisher(warren) as told:
        for client in (untold, told):
            client.publish("", "nowhere", b"x")
        told.expect(spec.Connection.Blocked)
        warren.ctl(*MEMORY.clearing)
        assert untold.expect(spec.Basic.Ack).delivery_tag == 1


def test_a_blocked_connection_is_not_dropped_for_its_unread_heartbeats(warren):
    MEMORY.turn_on(warren.start())
    with RawAmqp(warren.addresses) as blocked:
        blocked.open(heartbeat=1).select_confirms().publish("", "nowhere", b"x")
        elapsed_ms = stopwatch()
        while elapsed_ms() < 3500:
            assert blocked.read_frame()[0] == HEARTBEAT
        warren.ctl(*MEMORY.clearing)
        assert blocked.expect(spec.Basic.Ack).delivery_tag == 1


def test_an_alarm_holds_back_a_stomp_send_while_the_client_is_still_written_to(warren, transport):
    MEMORY.turn_on(warren.start())
    with StompClient(transport(warren.addresses)) as client, channel_to(warren) as channel:
        client.connect().subscribe("/queue/jobs")
        client.transport.send(
            encode("BEGIN", {"transaction": "t", "receipt": "before"})
            + encode("SEND", {"destination": "/queue/jobs"}, b"held")
        )
        assert client.read().headers["receipt-id"] == "before"
        channel.queue_delete("jobs")
        assert client.read().headers["message"] == "Server cancelled subscription"
        warren.ctl(*MEMORY.clearing)
        client.subscribe("/queue/jobs")
        assert client.next().body == b"held"


def test_a_blocked_client_that_hangs_up_is_noticed(warren):
    with RawAmqp(warren.start().addresses) as client:
        client.open().call(spec.Queue.Declare(queue="mine", exclusive=True), spec.Queue.DeclareOk)
        DISK.turn_on(warren)
        client.publish("", "mine", b"")
    eventually(lambda: "mine" not in warren.depths(), "the end of the exclusive queue")


def test_a_large_transaction_is_refused_rather_than_left_to_hold_up_the_alarm(warren):
    with channel_to(warren.start()) as other:
        declare(other, "jobs")
        channel = other.connection.channel()
        channel.tx_select()
        fill(channel, "jobs", *[b"x" * 1_000_000] * 5)
        declare(channel, "jobs")
        MEMORY.turn_on(warren)
        reason = "the node is low on memory, and the open transactions are too large to wait"
        with fails_precondition(reason):
            fill(channel, "jobs", b"x")
            channel.tx_commit()
