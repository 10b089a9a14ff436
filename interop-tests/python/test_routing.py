"""Routing through more than one exchange, and by more than one key."""

import pytest
from pika.exceptions import UnroutableError

from support.amqp import (
    bound_queue,
    channel_to,
    closes_channel,
    drain,
    fails_precondition,
    get,
    send,
)
from support.topology import declare


def test_a_bound_exchange_routes_in_its_turn_until_it_is_unbound(channel, new):
    source, inner = new.exchange("topic"), new.exchange(internal=True)
    channel.exchange_bind(inner, source, "a.*")
    queue = bound_queue(channel, inner, "a.b")
    channel.queue_bind(queue, inner, "b.b")
    for key in ("b.b", "a.a", "a.b"):
        channel.basic_publish(source, key, b"")
    method = get(channel, queue).method
    assert (method.exchange, method.routing_key) == (source, "a.b")
    channel.exchange_unbind(inner, source, "a.*")
    channel.basic_publish(source, "a.b", b"")
    assert drain(channel, queue) == []


def test_cycles_and_parallel_paths_give_one_copy(channel, queue, new):
    exchanges = [new.exchange("fanout") for _ in range(3)]
    for source in exchanges:
        channel.queue_bind(queue, source)
        for destination in exchanges:
            channel.exchange_bind(destination, source)
    channel.basic_publish(exchanges[0], "", b"once")
    assert drain(channel, queue) == [b"once"]


def not_found(exchange):
    return closes_channel(404, f"NOT_FOUND - no exchange '{exchange}' in vhost '/'")


@pytest.mark.parametrize("end", ["source", "destination"])
def test_both_ends_of_a_binding_must_be_named_exchanges(connection, name, end):
    ends = {"source": "amq.direct", "destination": "amq.fanout"}
    with not_found(name):
        connection.channel().exchange_bind(**ends | {end: name})
    with closes_channel(403, "ACCESS_REFUSED - operation not permitted on the default exchange"):
        connection.channel().exchange_bind(**ends | {end: ""})


def test_an_auto_delete_source_goes_with_its_destination(channel, new):
    source, destination = new.exchange(auto_delete=True), new.exchange()
    channel.exchange_bind(destination, source)
    channel.exchange_delete(destination)
    with not_found(source):
        channel.exchange_declare(source, passive=True)


def test_a_client_cannot_publish_to_an_internal_exchange(channel, new):
    exchange = new.exchange(internal=True)
    with closes_channel(
        403, f"ACCESS_REFUSED - cannot publish to internal exchange '{exchange}' in vhost '/'"
    ):
        channel.basic_publish(exchange, "", b"")


def with_alternate(new, alternate):
    return new.exchange(arguments={"alternate-exchange": alternate})


def test_alternates_take_what_matches_no_binding(channel, new):
    last = new.exchange("fanout")
    middle = with_alternate(new, last)
    first = with_alternate(new, middle)
    queues = [bound_queue(channel, exchange, exchange) for exchange in (first, middle, last)]
    for key in (first, middle, "other"):
        channel.basic_publish(first, key, key, mandatory=True)
    assert [drain(channel, it) for it in queues] == [
        [first.encode()],
        [middle.encode()],
        [b"other"],
    ]


@pytest.mark.parametrize("alternate", ["missing", "itself", "passed over"])
def test_a_message_that_no_alternate_takes_is_returned(channel, new, alternate):
    exchange, other = new.name(), new.name()
    arguments = {"alternate-exchange": exchange if alternate == "itself" else other}
    channel.exchange_declare(exchange, arguments=arguments)
    if alternate == "passed over":
        channel.exchange_declare(other, "fanout")
        bound_queue(channel, other)
        # A match is a match, even if it leads nowhere.
        channel.exchange_bind(new.exchange(), exchange, "key")
    with pytest.raises(UnroutableError):
        channel.basic_publish(exchange, "key", b"", mandatory=True)


@pytest.mark.parametrize("exchange", ["", "amq.direct", "amq.topic"])
def test_cc_and_bcc_add_keys_and_bcc_is_hidden(channel, new, exchange):
    main, copy, blind = queues = [new.queue() for _ in range(3)]
    if exchange:
        for queue in queues:
            channel.queue_bind(queue, exchange, queue)
    send(channel, main, exchange=exchange, headers={"CC": [copy, main, 7], "BCC": [blind, copy]})
    for queue in queues:
        delivery = get(channel, queue)
        assert (delivery.method.routing_key, delivery.method.message_count) == (main, 0)
        assert delivery.headers == {"CC": [copy, main, 7]}


@pytest.mark.parametrize("header", ["CC", "BCC"])
def test_cc_and_bcc_must_be_arrays(channel, queue, header):
    with fails_precondition(f'invalid message: {{unacceptable_type_in_header,"{header}",longstr}}'):
        send(channel, queue, headers={header: "key"})


def test_exchange_bindings_and_alternates_survive_a_restart(warren, restart):
    with channel_to(warren) as channel:
        channel.exchange_declare("first", durable=True, arguments={"alternate-exchange": "second"})
        channel.exchange_declare("second", "fanout", durable=True, internal=True)
        channel.exchange_bind("amq.fanout", "second")
        declare(channel, "jobs")
        channel.queue_bind("jobs", "amq.fanout")
    restart()
    with channel_to(warren) as channel:
        channel.basic_publish("first", "", b"x")
        assert drain(channel, "jobs") == [b"x"]
