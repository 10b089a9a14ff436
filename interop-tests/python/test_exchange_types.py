"""The exchange types of RabbitMQ's plugins, and its event exchange."""

import pytest

from support.amqp import Consumer, bound_queue, channel_to, drain, fails_precondition, send
from support.raw_amqp import RawAmqp
from support.topology import declare, x
from support.waiting import eventually

KEYS = [str(number) for number in range(200)]


def spread(channel, exchange, queues):
    """Publishes KEYS, and gives those that each queue got."""
    for key in KEYS:
        channel.basic_publish(exchange, key, key)
    shares = [[body.decode() for body in drain(channel, queue)] for queue in queues]
    assert sorted(sum(shares, [])) == sorted(KEYS)
    return [set(share) for share in shares]


def test_a_consistent_hash_follows_the_weights_and_moves_few_keys(channel, new):
    exchange = new.exchange("x-consistent-hash")
    queues = [bound_queue(channel, exchange, weight) for weight in ("1", "4")]
    light, heavy = before = spread(channel, exchange, queues)
    assert 0 < 2 * len(light) < len(heavy)
    assert spread(channel, exchange, queues) == before

    added = bound_queue(channel, exchange, "2")
    lighter, less_heavy, moved = spread(channel, exchange, [*queues, added])
    assert moved and lighter <= light and less_heavy <= heavy
    channel.queue_delete(added)
    assert spread(channel, exchange, queues) == before


@pytest.mark.parametrize(
    "arguments, properties",
    [
        ({"hash-header": "user"}, lambda n: {"headers": {"user": str(n)}}),
        ({"hash-property": "message_id"}, lambda n: {"message_id": str(n)}),
        ({"hash-property": "correlation_id"}, lambda n: {"correlation_id": str(n)}),
        ({"hash-property": "timestamp"}, lambda n: {"timestamp": n}),
    ],
    ids=["header", "message_id", "correlation_id", "timestamp"],
)
def test_a_consistent_hash_can_use_something_other_than_the_key(
    channel, new, arguments, properties
):
    exchange = new.exchange("x-consistent-hash", arguments)
    queues = [bound_queue(channel, exchange, "1") for _ in range(2)]
    for number in range(90):
        send(channel, str(number), bytes([number % 30]), exchange, **properties(number % 30))
    first, second = (set(drain(channel, queue)) for queue in queues)
    assert first and second and not first & second


def test_a_consistent_hash_keeps_its_choices_over_a_restart(warren, restart):
    queues = ["c", "a", "b"]
    with channel_to(warren) as channel:
        channel.exchange_declare("shards", "x-consistent-hash", durable=True)
        for queue in queues:
            declare(channel, queue)
            channel.queue_bind(queue, "shards", "2")
        before = spread(channel, "shards", queues)
    restart()
    with channel_to(warren) as channel:
        assert spread(channel, "shards", queues) == before


@pytest.mark.warren_only
def test_a_consistent_hash_serves_many_queues_as_they_come_and_go(channel, new):
    exchange = new.exchange("x-consistent-hash")
    first, *queues = [bound_queue(channel, exchange, "1") for _ in range(12)]
    _, *before = shares = spread(channel, exchange, [first, *queues])
    assert spread(channel, exchange, [first, *queues]) == shares
    channel.queue_delete(first)
    after = spread(channel, exchange, queues)
    assert all(old <= new for old, new in zip(before, after, strict=True))


@pytest.mark.warren_only
def test_a_consistent_hash_minds_neither_the_order_nor_the_size_of_weights(channel, new):
    small, large = new.exchange("x-consistent-hash"), new.exchange("x-consistent-hash")
    queues = [bound_queue(channel, small, "1") for _ in range(3)]
    for queue in reversed(queues):
        channel.queue_bind(queue, large, str(2**100))
    channel.queue_bind(queues[0], large, "5")
    assert spread(channel, large, queues) == spread(channel, small, queues)


@pytest.mark.parametrize("kind, key", [("x-consistent-hash", "1"), ("x-random", "")])
def test_copies_by_cc_still_go_to_one_queue(channel, new, kind, key):
    exchange = new.exchange(kind)
    queues = [bound_queue(channel, exchange, key) for _ in range(3)]
    send(channel, "key", b"once", exchange, headers={"CC": KEYS})
    assert [body for queue in queues for body in drain(channel, queue)] == [b"once"]


@pytest.mark.parametrize("kind", ["x-random", "x-local-random"])
def test_a_random_exchange_gives_each_message_to_one_queue(channel, new, kind):
    exchange = new.exchange(kind)
    queues = [bound_queue(channel, exchange) for _ in range(3)]
    shares = spread(channel, exchange, queues)
    assert all(shares)
    assert spread(channel, exchange, queues) != shares


@pytest.mark.parametrize("arguments, kept", [({}, 20), (x(recent_history_length=2), 2)])
def test_a_recent_history_fans_out_and_replays_to_each_new_binding(channel, new, arguments, kept):
    exchange = new.exchange("x-recent-history", arguments)
    early, sent = bound_queue(channel, exchange, "ignored"), [bytes([n]) for n in range(25)]
    for body in sent:
        send(channel, "key", body, exchange)
    send(channel, "key", b"live only", exchange, headers=x(recent_history_no_store=True))
    assert drain(channel, early) == [*sent, b"live only"]
    for _ in range(2):
        assert drain(channel, bound_queue(channel, exchange)) == sent[-kept:]


def test_a_recent_history_is_routed_through_an_exchange_that_is_bound(channel, new):
    history, by_key = new.exchange("x-recent-history"), new.exchange("direct")
    queues = {key: bound_queue(channel, by_key, key) for key in "ab"}
    for key in "aba":
        send(channel, key, key, history)
    channel.exchange_bind(by_key, history)
    assert [drain(channel, queue) for queue in queues.values()] == [[b"a", b"a"], [b"b"]]


def test_a_recent_history_survives_a_restart_and_is_not_replayed_by_it(warren, restart):
    with channel_to(warren) as channel:
        arguments = x(recent_history_length=2)
        channel.exchange_declare("news", "x-recent-history", durable=True, arguments=arguments)
        declare(channel, "early")
        channel.queue_bind("early", "news")
        for body in "abc":
            send(channel, "", body, "news")
    for expected, body in [([b"b", b"c"], "d"), ([b"c", b"d"], "e")]:
        restart()
        with channel_to(warren) as channel:
            assert drain(channel, "early") == []
            assert drain(channel, bound_queue(channel, "news")) == expected
            send(channel, "", body, "news")


@pytest.mark.warren_only
def test_a_recent_history_is_bounded_in_bytes(channel, new):
    exchange = new.exchange("x-recent-history")
    for number in range(4):
        send(channel, "", bytes([number]) * (6 << 20), exchange)
    assert [body[0] for body in drain(channel, bound_queue(channel, exchange))] == [2, 3]


@pytest.mark.warren_only
def test_a_recent_history_keeps_only_what_was_committed(channel, connection, new):
    exchange = new.exchange("x-recent-history", x(recent_history_length=1))
    channel.queue_bind(new.queue(max_length=1, overflow="reject-publish"), exchange)
    transaction = connection.channel()
    transaction.tx_select()
    send(transaction, "", b"kept", exchange)
    transaction.tx_commit()
    send(transaction, "", b"refused", exchange)
    with fails_precondition("partial tx completion"):
        transaction.tx_commit()
    assert drain(channel, bound_queue(channel, exchange)) == [b"kept"]


def test_a_recent_history_goes_with_its_exchange(channel, new):
    exchange = new.exchange("x-recent-history")
    send(channel, "", b"old", exchange)
    channel.exchange_delete(exchange)
    channel.exchange_declare(exchange, "x-recent-history")
    assert drain(channel, bound_queue(channel, exchange)) == []


@pytest.mark.parametrize(
    "kind, arguments, complaint",
    [
        ("x-consistent-hash", {"hash-property": "type"}, "Unsupported property: type"),
        (
            "x-consistent-hash",
            {"hash-property": "message_id", "hash-header": "user"},
            "hash-header and hash-property are mutually exclusive",
        ),
        (
            "x-recent-history",
            x(recent_history_length=0),
            "Invalid argument 0, 'x-recent-history-length' must be a positive integer",
        ),
    ],
)
def test_a_wrong_argument_is_refused(new, kind, arguments, complaint):
    with fails_precondition(complaint):
        new.exchange(kind, arguments)


@pytest.mark.parametrize(
    "kind, key, complaint",
    [
        ("x-consistent-hash", "a", 'The binding key must be an integer: <<"a">>'),
        ("x-consistent-hash", "0", "The binding key must be greater than 0"),
        ("x-local-random", "a", "Non empty binding 'a' key not permitted"),
        ("x-local-random", "", "Queue type rabbit_quorum_queue not valid for this exchange type"),
    ],
)
def test_a_wrong_binding_is_refused(channel, new, kind, key, complaint):
    with fails_precondition(complaint):
        channel.queue_bind(new.queue(queue_type="quorum"), new.exchange(kind), key)


@pytest.fixture
def await_event(connect):
    """Skips to the next event with this key and these headers."""
    channel = connect().channel()
    events = Consumer(channel, bound_queue(channel, "amq.rabbitmq.event", "#"), auto_ack=True)

    def is_next(key, headers):
        event = events.next()
        return (
            event.method.routing_key == key and headers.items() <= event.headers.items() and event
        )

    return lambda key, **headers: eventually(lambda: is_next(key, headers), key)


def test_changes_of_topology_are_events(await_event, channel, scratch):
    by_guest = {"vhost": "/", "user_who_performed_action": "guest"}
    channel.exchange_declare(scratch, "topic")
    created = await_event("exchange.created", name=scratch, type="topic", **by_guest)
    assert (created.body, created.properties.delivery_mode) == (b"", 2)
    assert created.headers["timestamp_in_ms"] // 1000 == created.properties.timestamp
    declare(channel, scratch)
    await_event("queue.created", name=scratch, durable=True, exclusive=False, **by_guest)

    binding = {"source_name": scratch, "destination_kind": "queue", "routing_key": "key"}
    channel.queue_bind(scratch, scratch, "key")
    await_event("binding.created", **binding, **by_guest)
    consumer = Consumer(channel, scratch)
    await_event("consumer.created", queue=scratch, consumer_tag=consumer.tag, ack_required=True)
    channel.basic_cancel(consumer.tag)
    await_event("consumer.deleted", queue=scratch, consumer_tag=consumer.tag)
    channel.queue_unbind(scratch, scratch, "key")
    await_event("binding.deleted", **binding, **by_guest)
    channel.queue_delete(scratch)
    await_event("queue.deleted", name=scratch, **by_guest)
    channel.exchange_delete(scratch)
    await_event("exchange.deleted", name=scratch, **by_guest)


def test_a_connections_life_is_told_in_events(await_event, broker):
    with RawAmqp(broker) as client:
        port = client.open().sock.getsockname()[1]
        await_event("user.authentication.success", name="guest", peer_port=port)
        name = await_event("connection.created", user="guest", peer_port=port).headers["name"]
        await_event("channel.created", name=f"{name} (1)", number=1, user="guest")
    await_event("connection.closed", name=name)
    with RawAmqp(broker) as client:
        client.log_in("wrong")
        await_event("user.authentication.failure", name="guest")


def test_administration_is_told_in_events(await_event, ctl, tenant):
    await_event("vhost.created", name=tenant)
    await_event("user.created", name=tenant)
    await_event("permission.created", user=tenant, vhost=tenant, read=".*")
    ctl("set_policy", "-p", tenant, "short", "a", '{"max-length":1}')
    await_event("policy.set", name="short", vhost=tenant, definition={"max-length": 1})
