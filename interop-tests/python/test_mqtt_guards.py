"""What keeps one MQTT client from harming another, and from being sent what it cannot take."""

import pytest

from support import amqp
from support.mqtt5 import LASTING, PUBCOMP, PUBREC, PUBREL, Device, ack, publish_packet, will
from support.raw_mqtt import RawMqtt, packet, string

pytestmark = pytest.mark.warren_only

NOT_AUTHORIZED, MALFORMED, TOPIC_INVALID = 0x87, 0x81, 0x90
EVE = ("eve", "secret")


@pytest.fixture
def broker(warren):
    return warren.start().addresses


def add_eve(warren, configure, read, topics=None):
    warren.ctl("add_user", *EVE)
    warren.ctl("set_permissions", "eve", configure, ".*", read)
    if topics:
        warren.ctl("set_topic_permissions", "eve", "amq.topic", topics, topics)


def connack(broker, client_id, **options):
    with Device(broker) as client:
        return client.connect(client_id, **options)


def test_no_queue_takes_a_qos_2_publish_that_one_refuses(warren, device):
    subscriber, publisher = device(), device(**LASTING)
    subscriber.subscribe("t")
    with amqp.channel_to(warren) as channel:
        arguments = {"x-max-length": 1, "x-overflow": "reject-publish"}
        channel.queue_declare("full", durable=True, arguments=arguments)
        channel.queue_bind("full", "amq.topic", "t")
        amqp.fill(channel, "full", b"in the way")
        publish = publish_packet("t", b"once", qos=2)
        assert [publisher.call(publish)[1][2] for _ in range(2)] == [0x83] * 2
        subscriber.assert_quiet()
        channel.queue_purge("full")
        assert [publisher.call(publish) for _ in range(2)] == [(PUBREC, b"\0\1")] * 2
        assert channel.queue_purge("full").method.message_count == 1
    assert subscriber.next().payload == b"once"
    subscriber.assert_quiet()


@pytest.mark.parametrize("topic_filter", ["t", "$share/g/t"])
@pytest.mark.parametrize("lasting", [{}, LASTING], ids=["clean", "lasting"])
def test_only_who_may_configure_its_queues_ends_a_session(
    warren, broker, device, topic_filter, lasting
):
    add_eve(warren, "^$", ".*")
    owner = device("id", **lasting)
    owner.subscribe(topic_filter)
    for options in ({}, {"clean": False}):
        assert connack(broker, "id", login=EVE, **options) == NOT_AUTHORIZED
    with RawMqtt(broker) as old:
        assert old.connect(client_id="id", login=EVE) == 5
    assert device("other", login=EVE).publish("t", b"x") == 0
    assert owner.next().payload == b"x"


def test_a_reader_resumes_a_session_but_cannot_cut_it_short(warren, device):
    add_eve(warren, "^$", ".*")
    device("id", **LASTING).subscribe("t")
    reader = device("id", login=EVE, **LASTING)
    reader.sock.sendall(packet(0xE0, b"\0\5\x11\0\0\0\0"))
    assert reader.farewell() == NOT_AUTHORIZED
    assert device("id", **LASTING).session_present


@pytest.mark.parametrize("prefix", ["", "$share/g/"])
def test_resuming_needs_the_permission_for_each_topic(warren, broker, device, prefix):
    add_eve(warren, ".*", ".*", r"^{client_id}\.")
    device("id", **LASTING).subscribe(f"{prefix}id/#")
    assert device("id", login=EVE, **LASTING).session_present
    owner = device("id", **LASTING)
    owner.subscribe(f"{prefix}secret/#")
    assert connack(broker, "id", login=EVE, **LASTING) == NOT_AUTHORIZED
    owner.assert_quiet()


def test_a_client_id_is_no_wildcard_in_a_topic_permission(warren, device):
    add_eve(warren, ".*", ".*", r"^dev\.{client_id}$")
    tries = [("a", "dev/a"), ("*", "dev/+"), ("#", "dev/#")]
    codes = [device(id, login=EVE).subscribe(topic_filter) for id, topic_filter in tries]
    assert codes == [1, NOT_AUTHORIZED, NOT_AUTHORIZED]


def test_unprintable_characters_never_reach_a_subscriber(warren, broker, device):
    subscriber = device()
    subscriber.subscribe("t/#")
    for bad in "\x01\n\x7f\x9f\ufdd0\U0001ffff":
        for publish, reason in [
            (publish_packet(f"t/{bad}"), TOPIC_INVALID),
            (publish_packet("t", UserProperty=("k", bad)), MALFORMED),
        ]:
            publisher = device()
            publisher.sock.sendall(publish)
            assert publisher.farewell() == reason
        with amqp.channel_to(warren) as channel:
            amqp.send(channel, f"t.é{bad}", exchange="amq.topic", headers={"a": bad, "b": "é"})
        seen = subscriber.next()
        assert seen.topic == "t/é" + "?" * len(bad.encode())
        assert seen.properties == {"UserProperty": [("b", "é")]}
    assert connack(broker, "id", will=will("t/\x01", b"")) == TOPIC_INVALID


@pytest.mark.parametrize("qos", [0, 1])
def test_a_retained_message_comes_before_a_later_live_one(device, qos):
    publisher, subscriber = device(), device()
    for topic in [*(f"a/{n}" for n in range(40)), "b"]:
        publisher.publish(topic, b"old", retain=True)
    filters = b"".join(string(it) + bytes([qos]) for it in ("a/#", "b"))
    assert subscriber.call(packet(0x82, b"\0\1\0" + filters))[1][3:] == bytes([qos, qos])
    publisher.publish("b", b"new")
    seen = [subscriber.next() for _ in range(42)]
    assert [it.payload for it in seen if it.topic == "b"] == [b"old", b"new"]


def test_a_resumed_session_repeats_no_more_than_the_receive_maximum(device):
    first, publisher = device("id", **LASTING), device()
    first.subscribe("t", 2)
    for n in range(5):
        publisher.publish("t", bytes([n]), qos=2)
    ids = [first.next().id for _ in range(5)]
    second = device("id", ReceiveMaximum=2, **LASTING)
    publisher.publish("t", b"new", qos=2)

    def finish(id):
        assert second.call(ack(PUBREC, id))[0] == PUBREL
        second.sock.sendall(ack(PUBCOMP, id))

    assert [second.next().id for _ in range(2)] == ids[:2]
    finish(ids[3])
    for finished, following in [(0, b"\2"), (1, b"\4"), (2, b"new")]:
        second.assert_quiet()
        finish(ids[finished])
        assert second.next().payload == following
