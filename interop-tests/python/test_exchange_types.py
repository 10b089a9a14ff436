"""The exchange types of RabbitMQ's plugins, and its event exchange."""

import pytest

from support.amqp import (
    Consumer,
    bound_queue,
    channel_to,
    closes_channel,
    drain,
    fails_precondition,
    get,
    send,
)
from support.amqp import connect as connect_to
from support.raw_amqp import RawAmqp
from support.topology import declare, x
from support.waiting import eventually

EVENTS = "amq.rabbitmq.event"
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
    events = Consumer(channel, bound_queue(channel, EVENTS, "#"), auto_ack=True)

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


def test_limits_tags_and_the_rest_of_administration_are_told_too(await_event, ctl, broker, tenant):
    def causes(key, command, **headers):
        ctl(*command.split())
        await_event(key, user_who_performed_action="rmq-cli", **headers)

    with connect_to(broker, tenant, tenant, tenant) as connection:
        declare(connection.channel(), "q")
    here, limit = f"-p {tenant}", {"max-connections": 5}
    policy, limits = '{"max-length":1}', '{"max-connections":5}'
    causes("queue.policy.updated", f"set_policy {here} p q {policy}", name="q", pattern="q")
    causes("queue.policy.cleared", f"clear_policy {here} p", name="q", vhost=tenant)
    await_event("policy.cleared", name="p", vhost=tenant)
    causes("parameter.set", f"set_operator_policy {here} o q {policy}", name="o")
    causes("operator.policy.cleared", f"clear_operator_policy {here} o", name="o")
    causes("vhost.limits.set", f"set_vhost_limits {here} {limits}", vhost=tenant, **limit)
    causes("vhost.limits.cleared", f"clear_vhost_limits {here}", vhost=tenant)
    causes("user.limits.set", f"set_user_limits {tenant} {limits}", username=tenant, **limit)
    causes("user.tags.set", f"set_user_tags {tenant} monitoring", tags=["monitoring"])
    causes("topic.permission.created", f"set_topic_permissions {here} {tenant} t w r", read="r")
    causes("topic.permission.deleted", f"clear_topic_permissions {here} {tenant}", user=tenant)


def test_a_consumer_ends_with_its_queue_and_a_channel_with_its_connection(await_event, broker, new):
    doomed, kept = new.queue(), new.queue(max_length=1)
    with RawAmqp(broker) as client:
        port = client.open().sock.getsockname()[1]
        connection = await_event("connection.created", peer_port=port).headers["pid"]
        pid = await_event("channel.created", connection=connection).headers["pid"]
    await_event("channel.closed", pid=pid, consumer_count=0)
    await_event("connection.closed", pid=connection)
    with connect_to(broker) as connection:
        channel = connection.channel()
        for queue in (doomed, kept):
            Consumer(channel, queue)
        channel.queue_delete(doomed)
        await_event("consumer.deleted", queue=doomed)
    await_event("consumer.deleted", queue=kept)


def test_arguments_are_shown_as_erlang_terms(await_event, channel):
    arguments = {"x-queue-type": "classic", "nested": {"flags": [True]}}
    queue = channel.queue_declare("", exclusive=True, arguments=arguments).method.queue
    assert sorted(await_event("queue.created", name=queue).headers["arguments"]) == [
        '{<<"nested">>,table,[{<<"flags">>,array,[{bool,true}]}]}',
        '{<<"x-queue-type">>,longstr,<<"classic">>}',
    ]


@pytest.mark.warren_only
def test_a_long_text_cannot_make_an_event_outgrow_a_frame(await_event, channel):
    arguments = {"long": "a" * 100_000, "x-queue-type": "classic"}
    queue = channel.queue_declare("", exclusive=True, arguments=arguments).method.queue
    assert len(await_event("queue.created", name=queue).headers["arguments"]) == 1


def test_every_protocols_connections_are_told_of(await_event, mqtt, stomp):
    mqtt()
    await_event("connection.created", protocol="{'MQTT',{3,1,1}}", user="guest")
    stomp()
    await_event("connection.created", protocol="{'STOMP',\"1.2\"}", user="guest")


def keys_in(channel, queue):
    return [event.method.routing_key for event in iter(lambda: get(channel, queue), None)]


def with_plugins(warren, *names):
    file = warren.config_file.with_name("enabled_plugins")
    file.write_text(f"[{','.join(names)}].")
    warren.environment["RABBITMQ_ENABLED_PLUGINS_FILE"] = file
    return warren


def test_the_end_of_a_connection_older_than_the_binding_is_told(warren):
    with channel_to(warren.start()) as channel:
        with RawAmqp(warren.addresses) as client:
            ends = client.open().sock.getsockname(), client.sock.getpeername()
            events = Consumer(channel, bound_queue(channel, EVENTS, "connection.*"))
        assert events.next().headers["name"] == " -> ".join(f"{ip}:{port}" for ip, port in ends)


def test_alarms_are_events(warren):
    with channel_to(warren.start()) as channel:
        events = Consumer(channel, bound_queue(channel, EVENTS, "alarm.*"))
        for watermark, key in [("0", "alarm.set"), ("0.6", "alarm.cleared")]:
            warren.ctl("set_vm_memory_high_watermark", watermark)
            event = events.next()
            assert (event.method.routing_key, event.headers["source"]) == (key, "memory")


def test_a_binding_for_events_survives_a_restart_which_is_no_event(warren, restart):
    with channel_to(warren) as channel:
        declare(channel, "audit")
        for key in ("queue.*", "binding.*", "exchange.*"):
            channel.queue_bind("audit", EVENTS, key)
        channel.queue_bind("audit", "amq.topic", "restored.after.the.others")
        channel.queue_purge("audit")
    restart()
    with channel_to(warren) as channel:
        declare(channel, "new")
        assert keys_in(channel, "audit") == ["queue.created"]


def test_events_are_for_administrators_until_the_plugin_is_enabled(warren):
    warren.start().ctl("add_user", "app", "app")
    warren.ctl("set_permissions", "app", ".*", ".*", ".*")
    refusal = (
        f"ACCESS_REFUSED - read access to exchange '{EVENTS}' in vhost '/' refused for user 'app': "
        "it is for administrators unless enabled_plugins lists rabbitmq_event_exchange"
    )
    with channel_to(warren, "app", "app") as channel, closes_channel(403, refusal):
        bound_queue(channel, EVENTS, "#")
    with channel_to(warren, "app", "app") as channel, closes_channel(403, refusal):
        channel.exchange_bind("amq.fanout", EVENTS, "#")
    with_plugins(warren, "rabbitmq_event_exchange").restart()
    with channel_to(warren, "app", "app") as channel:
        queue = bound_queue(channel, EVENTS, "queue.*")
        declare(channel, "new")
        assert keys_in(channel, queue) == ["queue.created"]


def test_a_policy_cannot_send_events_elsewhere(warren):
    warren.start().ctl("set_policy", "rest", ".*", '{"alternate-exchange":"amq.fanout"}')
    with channel_to(warren) as channel:
        rest = bound_queue(channel, "amq.fanout")
        bound_queue(channel, EVENTS, "alarm.*")
        declare(channel, "new")
        assert keys_in(channel, rest) == []


def test_bindings_for_events_go_when_the_plugin_is_switched_off(warren):
    with channel_to(warren.start()) as channel:
        declare(channel, "audit")
        channel.queue_bind("audit", EVENTS, "queue.*")
    with_plugins(warren).restart()
    with channel_to(warren) as channel:
        channel.queue_delete("audit")
        with closes_channel(404, f"NOT_FOUND - no exchange '{EVENTS}' in vhost '/'"):
            bound_queue(channel, EVENTS)
    with channel_to(with_plugins(warren, "rabbitmq_event_exchange").restart()) as channel:
        assert keys_in(channel, bound_queue(channel, EVENTS, "queue.*")) == []


def test_events_can_have_a_vhost_of_their_own(warren):
    warren.configure("event_exchange.vhost = audit").start()
    warren.ctl("set_permissions", "-p", "audit", "guest", ".*", ".*", ".*")
    with channel_to(warren, "guest", "guest", "audit") as audit, channel_to(warren) as channel:
        queue = bound_queue(audit, EVENTS, "queue.*")
        declare(channel, "new")
        assert get(audit, queue).headers["vhost"] == "/"
        with closes_channel(404, f"NOT_FOUND - no exchange '{EVENTS}' in vhost '/'"):
            bound_queue(channel, EVENTS)


def test_a_type_that_is_switched_off_cannot_be_declared(warren):
    with_plugins(warren).configure("exchange_types.local_random.enabled = false").start()
    for kind, complaint in [
        ("x-local-random", "x-local-random exchange is disabled by configuration"),
        ("x-random", "unknown exchange type 'x-random'"),
    ]:
        with channel_to(warren) as channel, fails_precondition(complaint):
            channel.exchange_declare("new", kind)
