"""Every protocol reaches every other one, as docs/conversions.md says."""

from contextlib import ExitStack
from itertools import product

import pytest
from proton import SSLDomain

from support import amqp, amqp10
from support.matrix import (
    METADATA,
    Amqp091,
    Amqp10,
    Mqtt5,
    Mqtt311,
    Stomp,
    Stream,
    WebAmqp,
    WebMqtt,
    WebStomp,
)
from support.samples import EVERY_BYTE

CLIENTS = [Amqp091, Amqp10, Mqtt311, Mqtt5, Stomp, WebStomp, WebMqtt, WebAmqp, Stream]
MESSAGE = METADATA | {"body": EVERY_BYTE}


def is_mqtt(client):
    return issubclass(client, Mqtt311)


def reaches(publisher, consumer):
    """The stream protocol writes only to streams, for which MQTT has no address."""
    return not (publisher is Stream and is_mqtt(consumer))


def can_converse(*pair):
    """MQTT 3.1.1 has nowhere to put a reply address."""
    return Mqtt311 not in pair and reaches(*pair) and reaches(*reversed(pair))


def rabbitmq_delivers(publisher, consumer):
    """It has no web AMQP, and sends web STOMP a binary body as text."""
    return WebAmqp not in (publisher, consumer) and consumer is not WebStomp


def rabbitmq_converts(publisher, consumer):
    """It loses an expiry on its way into MQTT 5, and from there into AMQP 1.0."""
    if issubclass(publisher, Mqtt5):
        return consumer not in (Amqp10, Stream) and rabbitmq_delivers(publisher, consumer)
    loses_expiry = issubclass(consumer, Mqtt5) and not is_mqtt(publisher)
    return not loses_expiry and rabbitmq_delivers(publisher, consumer)


def rabbitmq_converses(*pair):
    return rabbitmq_delivers(*pair) and rabbitmq_delivers(*reversed(pair))


def pairs(condition, on_rabbitmq):
    return [
        pytest.param(*pair, marks=[] if on_rabbitmq(*pair) else [pytest.mark.warren_only])
        for pair in product(CLIENTS, repeat=2)
        if condition(*pair)
    ]


@pytest.fixture
def new_place(new, channel):
    def declare(*clients):
        place = new.queue(queue_type="stream" if Stream in clients else "classic")
        channel.queue_bind(place, "amq.topic", place)
        return place

    return declare


@pytest.fixture
def start(broker, new_place):
    """Connects clients, which leave before their places are deleted."""
    with ExitStack() as stack:
        yield lambda client: client(broker, stack)


@pytest.mark.parametrize("publisher, consumer", pairs(reaches, rabbitmq_converts))
def test_a_message_keeps_its_body_and_what_both_ends_express(start, new_place, publisher, consumer):
    place, sender, receiver = new_place(publisher, consumer), start(publisher), start(consumer)
    receiver.listen(place)
    sender.send(sender.address(place), MESSAGE)
    arrived = receiver.receive()

    shared = {"body", *publisher.expresses} & {"body", *consumer.expresses}
    expected = {name: MESSAGE[name] for name in shared}
    if "ttl_ms" in shared and is_mqtt(consumer):
        # MQTT is told what is left of it.
        expected["ttl_ms"] = pytest.approx(MESSAGE["ttl_ms"], abs=60_000)
    assert {name: arrived.get(name) for name in shared} == expected


@pytest.mark.parametrize("requester, responder", pairs(can_converse, rabbitmq_converses))
def test_a_reply_to_the_address_in_a_request_comes_back(start, new_place, requester, responder):
    requests, replies = new_place(requester, responder), new_place(requester, responder)
    client, service = start(requester), start(responder)
    client.listen(replies)
    service.listen(requests)
    ask = client.ask_at_topic if is_mqtt(requester) or is_mqtt(responder) else client.ask_at_queue
    client.send(client.address(requests), MESSAGE | ask(replies) | {"correlation_id": "call-7"})

    request = service.receive()
    answer = {"body": request["body"][::-1], "correlation_id": request["correlation_id"]}
    service.send(request["reply_to"], MESSAGE | answer)

    reply = client.receive()
    assert (reply["body"], reply["correlation_id"]) == (EVERY_BYTE[::-1], "call-7")


def test_amqp10_runs_over_tls(warren, certificates):
    warren.configure(certificates.settings()).start()
    with amqp.channel_to(warren) as channel:
        channel.queue_declare("q", durable=True)
    trust = SSLDomain(SSLDomain.MODE_CLIENT)
    trust.set_trusted_ca_db(certificates["ca.pem"])
    trust.set_peer_authentication(SSLDomain.VERIFY_PEER_NAME)
    secure = warren.addresses._replace(amqp=warren.listeners["amqp/ssl"])
    with amqp10.connect(secure, scheme="amqps", ssl_domain=trust, sni="localhost") as proton:
        proton.create_sender("/queues/q").send(amqp10.data(EVERY_BYTE * 1000))
        assert amqp10.take(proton.create_receiver("/queues/q")).body == EVERY_BYTE * 1000
