"""Transactions."""

import pytest
from pika import spec

from support.amqp import (
    PERSISTENT,
    Consumer,
    await_depth,
    await_get,
    channel_to,
    drain,
    fails_precondition,
    fill,
    get,
)
from support.raw_amqp import RawAmqp, encode_properties
from support.topology import dead_letters_to, declare


@pytest.fixture
def tx(connection):
    channel = connection.channel()
    channel.tx_select()
    return channel


def test_publishes_wait_for_the_commit(channel, tx, new_queue):
    queues = [new_queue(), new_queue()]
    for queue in queues:
        fill(tx, queue, b"1", b"2")
        assert get(tx, queue) is None
        fill(channel, queue, b"outside")
    tx.tx_commit()
    assert [drain(channel, queue) for queue in queues] == [[b"outside", b"1", b"2"]] * 2


def test_a_rollback_discards_publishes_and_starts_another_transaction(tx, queue):
    fill(tx, queue, b"discarded")
    tx.tx_rollback()
    fill(tx, queue, b"kept")
    tx.tx_select()
    tx.tx_commit()
    tx.tx_commit()
    assert drain(tx, queue) == [b"kept"]


def test_a_close_rolls_back_publishes_and_acks(channel, tx, new_queue):
    queue = new_queue()
    fill(channel, queue, b"committed", b"uncommitted")
    tx.basic_ack(get(tx, queue, auto_ack=False).tag)
    tx.tx_commit()
    tx.basic_ack(get(tx, queue, auto_ack=False).tag)
    fill(tx, queue, b"discarded")
    tx.close()
    await_depth(channel, queue, 1)
    assert drain(channel, queue) == [b"uncommitted"]


def test_a_rollback_leaves_a_delivery_unacked_to_be_settled_again(channel, tx, queue, new_queue):
    source = new_queue(**dead_letters_to(queue))
    fill(channel, source, b"x")
    held = get(tx, source, auto_ack=False)
    tx.basic_reject(held.tag, requeue=True)
    tx.tx_rollback()
    tx.basic_reject(held.tag, requeue=False)
    assert (get(tx, source), get(tx, queue)) == (None, None)
    tx.tx_commit()
    assert await_get(channel, queue).body == b"x"


def test_an_ack_frees_prefetch_only_at_the_commit(channel, tx, queue):
    fill(channel, queue, b"1", b"2", b"3")
    tx.basic_qos(prefetch_count=1)
    consumer = Consumer(tx, queue)
    tx.basic_ack(consumer.next().tag)
    assert get(tx, queue).body == b"2"
    tx.tx_commit()
    assert consumer.next().body == b"3"


def test_an_unknown_tag_is_refused_before_the_commit(tx, queue):
    with fails_precondition("unknown delivery tag 7"):
        tx.basic_ack(7)
        get(tx, queue)


def test_a_message_is_routed_when_it_is_published(tx, queue, name):
    tx.basic_publish("amq.direct", name, b"before")
    tx.queue_bind(queue, "amq.direct", name)
    tx.basic_publish("amq.direct", name, b"after")
    tx.tx_commit()
    assert drain(tx, queue) == [b"after"]


def test_a_mandatory_message_is_returned_at_the_commit(raw_amqp, name):
    raw_amqp.open().call(spec.Tx.Select(), spec.Tx.SelectOk)
    raw_amqp.publish("", name, b"x", mandatory=True)
    raw_amqp.call(spec.Basic.Qos(), spec.Basic.QosOk)
    assert raw_amqp.call(spec.Tx.Commit(), spec.Basic.Return).reply_code == 312
    raw_amqp.read_content()
    raw_amqp.expect(spec.Tx.CommitOk)


@pytest.mark.parametrize("method", ["tx_commit", "tx_rollback"])
def test_a_transaction_must_be_selected_first(connection, method):
    with fails_precondition("channel is not transactional"):
        getattr(connection.channel(), method)()


def test_transactions_and_confirms_exclude_each_other(channel, tx):
    with fails_precondition("cannot switch from confirm to tx mode"):
        channel.tx_select()
    with fails_precondition("cannot switch from tx to confirm mode"):
        tx.confirm_delivery()


def test_a_commit_fails_if_a_queue_refuses_a_message(tx, new):
    fill(tx, new.queue(max_length=0, overflow="reject-publish"), b"")
    with fails_precondition("partial tx completion"):
        tx.tx_commit()


@pytest.mark.warren_only
def test_a_commit_that_fails_changes_nothing(channel, tx, queue, new_queue):
    roomy, small = new_queue(), new_queue(max_length=1, overflow="reject-publish")
    fill(channel, queue, b"input")
    tx.basic_ack(get(tx, queue, auto_ack=False).tag)
    fill(tx, roomy, b"1")
    fill(tx, small, b"2", b"3")
    with fails_precondition("partial tx completion"):
        tx.tx_commit()
    assert (drain(channel, roomy), drain(channel, small)) == ([], [])
    assert await_get(channel, queue).body == b"input"


@pytest.mark.warren_only
@pytest.mark.parametrize("commits", [1, 20, 100])
def test_a_kill_never_tears_a_commit(warren, queue_type, commits):
    """Each transaction moves a message to two queues, and the kill races the last of them."""
    numbers = [b"%d" % number for number in range(commits + 50)]
    with channel_to(warren.start()) as channel:
        for queue in ("from", "left", "right"):
            declare(channel, queue, queue_type=queue_type)
        fill(channel, "from", *numbers, properties=PERSISTENT)
    with RawAmqp(warren.addresses) as mover:
        mover.open().call(spec.Tx.Select(), spec.Tx.SelectOk)
        for _ in numbers:
            mover.call(spec.Basic.Get(queue="from"), spec.Basic.GetOk)
            mover.read_content()
        for tag, number in enumerate(numbers, 1):
            mover.publish("", "left", number, encode_properties(PERSISTENT))
            mover.send(spec.Basic.Ack(tag))
            mover.publish("", "right", number, encode_properties(PERSISTENT))
            mover.send(spec.Tx.Commit())
        for _ in range(commits):
            mover.expect(spec.Tx.CommitOk)
        warren.kill()
    with channel_to(warren.start()) as channel:
        left, right, rest = (drain(channel, queue) for queue in ("left", "right", "from"))
    assert len(left) >= commits
    assert (left, left + rest) == (right, numbers)
