"""AMQP 1.0 frame by frame: flow control, bad input, and what Qpid JMS sends."""

import pytest
from proton import UNDESCRIBED, Array, Data, Message, symbol, uint, ushort

from support import amqp
from support import amqp10 as a10
from support.amqp10 import RawAmqp10, composite, data
from support.sockets import dial, read_until_closed


@pytest.fixture
def raw(broker):
    with RawAmqp10(broker) as client:
        yield client


def symbols(*names):
    return Array(UNDESCRIBED, Data.SYMBOL, *map(symbol, names))


def condition(error):
    return error.value[0]


def test_the_bare_message_is_delivered_byte_for_byte(raw, new_queue):
    address = f"/queues/{new_queue()}"
    wide_properties = b"\0\x53\x73\xd0\0\0\0\x0a\0\0\0\x01\xb1\0\0\0\x01a"
    bare = wide_properties + b"\0\x53\x75\xa0\x01x\0\x53\x75\xb0\0\0\0\x01y"
    raw.attach_sender(0, composite(a10.TARGET, address))
    assert raw.send(0, bare).descriptor == a10.ACCEPTED
    raw.attach_receiver(1, address)
    raw.flow(1, 0, 1)
    assert raw.expect(a10.TRANSFER)[-1].endswith(bare)


@pytest.mark.parametrize("kind", ["classic", "quorum", "stream"])
def test_a_drain_delivers_what_there_is_and_then_uses_up_the_credit(raw, channel, new, kind):
    queue = new.queue(queue_type=kind)
    raw.attach_receiver(0, f"/queues/{queue}")
    raw.flow(0, 0, 1)
    amqp.fill(channel, queue, b"first")
    raw.receive()
    amqp.fill(channel, queue, *[b"m" * 50_000] * 20)
    raw.flow(0, 1, 30, drain=True)
    flow = raw.expect(a10.FLOW)
    assert (raw.received, flow[5], flow[6], flow[8]) == (21, 31, 0, True)


def test_credit_is_set_and_not_added(raw, channel, new):
    queue = new.queue()
    raw.attach_receiver(0, f"/queues/{queue}")
    raw.flow(0, 0, 10)
    raw.flow(0, 0, 2, echo=True)
    assert raw.expect(a10.FLOW)[6] == 2
    amqp.fill(channel, queue, b"1", b"2", b"3")
    assert [raw.receive()[1].body for _ in range(2)] == [b"1", b"2"]
    assert amqp.get(channel, queue).body == b"3"


def test_a_shut_window_holds_deliveries_back_until_it_opens(broker, channel, new):
    queue = new.queue()
    amqp.fill(channel, queue, b"1", b"2", b"3")
    with RawAmqp10(broker, window=1) as raw:
        raw.attach_receiver(0, f"/queues/{queue}")
        raw.flow(0, 0, 10, window=1)
        assert raw.receive()[1].body == b"1"
        raw.attach_sender(1, composite(a10.TARGET, f"/queues/{queue}"))
        assert raw.send(1, data(b"4").encode()).descriptor == a10.ACCEPTED
        assert raw.received == 1
        raw.flow(0, 1, 9)
        assert [raw.receive()[1].body for _ in range(3)] == [b"2", b"3", b"4"]


def test_an_idle_client_is_sent_heartbeats(broker):
    with RawAmqp10(broker, idle_ms=1000) as raw:
        assert raw.read()[0] is None


@pytest.mark.warren_only
def test_a_fault_ends_no_more_than_it_must(raw):
    raw.attach_sender(0, composite(a10.TARGET, "/exchanges/amq.fanout"))
    raw.write(a10.TRANSFER, uint(0), uint(0), b"", payload=b"\0\x53\x75\xb0\xff\xff\xff\xff")
    assert condition(raw.expect(a10.DETACH)[2]) == "amqp:decode-error"
    raw.flow(7, 0, 1)
    assert condition(raw.expect(a10.END)[0]) == "amqp:session:unattached-handle"
    raw.write(a10.END)
    raw.write(a10.BEGIN, None, uint(0), uint(10), uint(10))
    assert raw.expect(a10.BEGIN)[0] == ushort(0)
    raw.write_frame(b"\0\x53\x12\xd0\0\0\x4e\x25\0\0\0\x01" + b"\0" * 10_000 + b"\x40" * 10_001)
    assert condition(raw.expect(a10.CLOSE)[0]) == "amqp:decode-error"


def test_a_handle_past_the_link_limit_closes_the_connection(warren):
    with RawAmqp10(warren.configure("link_max_per_session = 2").start().addresses) as raw:
        raw.write(a10.ATTACH, "third", uint(2), True)
        assert condition(raw.expect(a10.CLOSE)[0]) == "amqp:connection:framing-error"


def test_a_client_that_skips_sasl_is_told_to_use_it(broker):
    with dial(broker.amqp) as sock:
        sock.sendall(b"AMQP\0\1\0\0")
        assert read_until_closed(sock) == b"AMQP\3\1\0\0"


@pytest.mark.warren_only
def test_a_transacted_session_of_qpid_jms_rolls_back_and_commits(raw, channel, new_queue):
    """JMS settles what it accepts in a transaction, so a rollback applies the default outcome."""
    source, target = new_queue(), new_queue()
    amqp.fill(channel, source, b"order")
    kinds = ("accepted", "rejected", "released", "modified")
    outcomes = symbols(*(f"amqp:{kind}:list" for kind in kinds))
    failed = composite(a10.MODIFIED, True)
    raw.attach_sender(0, composite(a10.COORDINATOR, symbols("amqp:local-transactions")))
    raw.attach_sender(1, composite(a10.TARGET, target, *[None] * 5, symbols("queue")))
    raw.attach_receiver(2, source, *[None] * 7, failed, outcomes, symbols("queue"))

    for attempt, fail in enumerate([True, False]):
        transaction = bytes(raw.send(0, Message(body=composite(a10.DECLARE)).encode()).value[0])
        raw.flow(2, attempt, 1)
        delivery, message = raw.receive()
        assert (message.body, message.delivery_count) == (b"order", attempt)
        accepted = composite(a10.TRANSACTIONAL, transaction, composite(a10.ACCEPTED))
        raw.write(a10.DISPOSITION, True, uint(delivery), None, True, accepted)
        enlisted = composite(a10.TRANSACTIONAL, transaction)
        assert raw.send(1, data(b"%d" % attempt).encode(), enlisted) == accepted
        assert amqp.depth(channel, target) == 0
        discharge = Message(body=composite(a10.DISCHARGE, transaction, fail)).encode()
        assert raw.send(0, discharge).descriptor == a10.ACCEPTED

    assert condition(raw.send(0, discharge).value[0]) == "amqp:transaction:unknown-id"
    raw.write(a10.CLOSE)
    raw.expect(a10.CLOSE)
    assert (amqp.depth(channel, source), amqp.drain(channel, target)) == (0, [b"1"])


@pytest.mark.warren_only
def test_a_queue_browser_is_refused_rather_than_allowed_to_consume(raw, new):
    assert raw.attach_receiver(0, f"/queues/{new.queue()}", *[None] * 5, symbol("copy"))[5] is None
    assert condition(raw.expect(a10.DETACH)[2]) == "amqp:not-implemented"


def test_a_commit_fails_whole_if_one_of_its_queues_is_gone(raw, channel, new):
    kept, gone = new.queue(), new.queue()
    raw.attach_sender(0, composite(a10.COORDINATOR))
    raw.attach_sender(1, composite(a10.TARGET, f"/queues/{kept}"))
    raw.attach_sender(2, composite(a10.TARGET, f"/queues/{gone}"))
    transaction = bytes(raw.send(0, Message(body=composite(a10.DECLARE)).encode()).value[0])
    enlisted = composite(a10.TRANSACTIONAL, transaction)
    raw.send(1, data(b"a").encode(), enlisted)
    channel.queue_delete(gone)
    raw.send(2, data(b"b").encode(), enlisted)
    raw.expect(a10.DETACH)
    discharge = Message(body=composite(a10.DISCHARGE, transaction, False)).encode()
    assert raw.send(0, discharge).descriptor == a10.REJECTED
    assert amqp.depth(channel, kept) == 0
