"""What sets quorum queues apart."""

from functools import partial

import pytest

from support.amqp import (
    Consumer,
    await_get,
    channel_to,
    closes_channel,
    closes_connection,
    drain,
    fails_precondition,
    fill,
    get,
    reject_next,
)
from support.topology import dead_letters_to, declare, x

QUORUM = x(queue_type="quorum")


@pytest.fixture
def new_quorum(new):
    return partial(new.queue, queue_type="quorum")


@pytest.mark.parametrize(
    "flags, fault",
    [
        ({"durable": False}, "non-durable"),
        ({"durable": True, "exclusive": True}, "exclusive-owner"),
        ({"durable": True, "auto_delete": True}, "auto-delete"),
    ],
)
def test_it_must_be_a_lasting_queue(channel, name, flags, fault):
    with fails_precondition(f"invalid property '{fault}' for queue '{name}' in vhost '/'"):
        channel.queue_declare(name, arguments=QUORUM, **flags)


def test_it_must_have_a_name(channel):
    with fails_precondition("Cannot declare a server-named queue for type rabbit_quorum_queue"):
        channel.queue_declare("", durable=True, arguments=QUORUM)


def test_it_refuses_a_consumer_under_a_global_prefetch(channel, new_quorum):
    queue = new_quorum()
    channel.basic_qos(prefetch_count=1, global_qos=True)
    with closes_connection(
        540, f"NOT_IMPLEMENTED - queue '{queue}' in vhost '/' does not support global qos"
    ):
        Consumer(channel, queue)


@pytest.mark.parametrize("flag", ["unused", "empty"])
def test_it_refuses_a_conditional_delete(channel, new_quorum, flag):
    queue = new_quorum()
    with closes_connection(
        540,
        f"NOT_IMPLEMENTED - cannot delete queue '{queue}' in vhost '/'. queue.delete operations "
        f"with if-{flag} flag set are not supported by quorum queues",
    ):
        channel.queue_delete(queue, **{f"if_{flag}": True})


def test_it_refuses_a_get_when_it_has_a_single_active_consumer(channel, new_quorum):
    queue = new_quorum(single_active_consumer=True)
    with closes_channel(
        405,
        f"RESOURCE_LOCKED - cannot obtain access to locked queue '{queue}' in vhost '/'. basic.get "
        'operations are not supported by <<"quorum">> queues with single active consumer',
    ):
        get(channel, queue)


def test_it_ignores_a_consumers_exclusive_flag(channel, new_quorum):
    queue = new_quorum()
    consumers = [Consumer(channel, queue, exclusive=True) for _ in range(2)]
    fill(channel, queue, b"1", b"2")
    assert {consumer.next().body for consumer in consumers} == {b"1", b"2"}


def test_every_kind_of_return_raises_the_delivery_count(connection, channel, new_quorum):
    queue = new_quorum()
    fill(channel, queue, b"")
    returns = [
        lambda taker, tag: taker.basic_nack(tag),
        lambda taker, tag: taker.basic_reject(tag),
        lambda taker, _: taker.basic_recover(requeue=True),
        lambda taker, _: taker.close(),
        lambda taker, tag: taker.basic_ack(tag),
    ]
    for count, give_back in enumerate(returns):
        taker = connection.channel()
        delivery = await_get(taker, queue, auto_ack=False)
        assert delivery.headers.get("x-delivery-count") == (count or None)
        assert delivery.method.redelivered == (count > 0)
        give_back(taker, delivery.tag)


def test_a_classic_queue_has_no_delivery_count_or_limit(channel, queue):
    fill(channel, queue, b"")
    assert [reject_next(channel, queue, requeue=True).headers for _ in range(25)] == [{}] * 25


@pytest.mark.parametrize("limit, deliveries", [(0, 1), (4, 5), (None, 21)])
def test_a_message_that_is_always_nacked_dies_at_the_delivery_limit(
    channel, queue, new_quorum, limit, deliveries
):
    arguments = {} if limit is None else {"delivery_limit": limit}
    source = new_quorum(**arguments, **dead_letters_to(queue))
    fill(channel, source, b"")
    listener = Consumer(channel, source)
    for _ in range(deliveries):
        channel.basic_nack(listener.next().tag, requeue=True)
    assert await_get(channel, queue).deaths == [(source, "delivery_limit", 1)]


def test_a_negative_delivery_limit_is_none(channel, new_quorum):
    queue = new_quorum(delivery_limit=-1)
    fill(channel, queue, b"")
    for _ in range(25):
        reject_next(channel, queue, requeue=True)
    assert await_get(channel, queue).headers["x-delivery-count"] == 25


def test_it_counts_what_a_purge_or_a_delete_removes(channel, new_quorum):
    queue = new_quorum()
    fill(channel, queue, b"1", b"2")
    assert channel.queue_purge(queue).method.message_count == 2
    fill(channel, queue, b"3")
    assert channel.queue_delete(queue).method.message_count == 1


def test_transient_messages_and_delivery_counts_survive_a_restart(warren, restart):
    with channel_to(warren) as channel:
        declare(channel, "jobs", queue_type="quorum")
        fill(channel, "jobs", b"returned")
        for _ in range(2):
            reject_next(channel, "jobs", requeue=True)
        fill(channel, "jobs", b"waiting")
    restart()
    with channel_to(warren) as channel:
        assert get(channel, "jobs").headers["x-delivery-count"] == 2
        assert drain(channel, "jobs") == [b"waiting"]


def check_that_the_default_is_quorum(channel, ctl, vhost):
    channel.queue_declare("lasting", durable=True)
    channel.queue_declare("transient")
    channel.queue_declare("auto-delete", durable=True, auto_delete=True)
    channel.queue_declare("exclusive", durable=True, exclusive=True)
    declare(channel, "chosen", queue_type="classic")
    declare(channel, "lasting", queue_type="quorum")
    rows = ctl("list_queues", "--silent", "-p", vhost, "name", "type").stdout.splitlines()
    assert dict(row.split("\t") for row in rows) == {"lasting": "quorum"} | dict.fromkeys(
        ["transient", "auto-delete", "exclusive", "chosen"], "classic"
    )


def test_a_vhosts_default_type_applies_to_the_queues_that_can_have_it(ctl, connect, tenant):
    ctl("update_vhost_metadata", tenant, "--default-queue-type", "quorum")
    channel = connect(user=tenant, password=tenant, vhost=tenant).channel()
    check_that_the_default_is_quorum(channel, ctl, tenant)


def test_the_nodes_default_type_applies_likewise(warren):
    with channel_to(warren.configure("default_queue_type = quorum").start()) as channel:
        check_that_the_default_is_quorum(channel, warren.ctl, "/")


def test_a_vhost_keeps_its_metadata(warren, restart):
    warren.ctl("add_vhost", "shop", "--description", "Sales", "--default-queue-type", "quorum")
    restart()
    listed = warren.ctl("list_vhosts", "--silent", "name", "description", "default_queue_type")
    assert "shop\tSales\tquorum" in listed.stdout.splitlines()
