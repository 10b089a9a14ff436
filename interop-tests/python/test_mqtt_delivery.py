"""Publishing and subscribing at QoS 0 and 1."""

import pytest

from support.raw_mqtt import PINGREQ, PINGRESP, PUBACK, RawMqtt, packet, publish_packet
from support.samples import EVERY_BYTE


@pytest.mark.parametrize("subscribed", [0, 1])
@pytest.mark.parametrize("published", [0, 1])
def test_a_message_arrives_at_the_lower_of_the_two_qos(mqtt, name, published, subscribed):
    subscriber = mqtt()
    assert subscriber.subscribe(f"{name}/a", subscribed) == subscribed
    mqtt().publish(f"{name}/a", b"21.5", published)
    message = subscriber.next()
    assert (message.topic, message.payload) == (f"{name}/a", b"21.5")
    assert (message.qos, message.dup, message.retain) == (min(published, subscribed), False, False)


@pytest.mark.parametrize("qos", [0, 1])
def test_every_subscriber_gets_every_message_in_order(mqtt, name, qos):
    subscribers, publisher = [mqtt(), mqtt()], mqtt()
    for subscriber in subscribers:
        subscriber.subscribe(name, qos)
    payloads = [str(number).encode() for number in range(100)]
    for payload in payloads:
        publisher.publish(name, payload, qos)
    assert [subscriber.payloads(100) for subscriber in subscribers] == [payloads] * 2


@pytest.mark.parametrize("payload", [b"", EVERY_BYTE * 4096], ids=["empty", "1 MiB"])
def test_a_payload_arrives_intact(mqtt, name, payload):
    client = mqtt()
    client.subscribe(name)
    client.publish(name, payload)
    assert client.next().payload == payload


def test_a_publish_that_nobody_wants_is_still_acknowledged(mqtt, name):
    mqtt().publish(name, b"x", qos=1)


@pytest.mark.parametrize("qos", [0, 1])
def test_unsubscribing_ends_that_subscription_alone(mqtt, name, qos):
    client = mqtt()
    client.subscribe(f"{name}/left", qos)
    client.subscribe(f"{name}/kept", qos)
    client.unsubscribe(f"{name}/left")
    client.publish(f"{name}/left")
    client.publish(f"{name}/kept")
    assert client.topics_before(f"{name}/kept") == []


def test_subscribing_again_replaces_the_subscription(mqtt, name):
    client = mqtt()
    client.subscribe(name, qos=1)
    client.subscribe(name, qos=0)
    client.publish(name, b"first")
    client.publish(name, b"second")
    first, second = client.next(), client.next()
    assert (first.payload, first.qos, second.payload) == (b"first", 0, b"second")


def test_qos_2_goes_all_the_way(mqtt, name):
    subscriber = mqtt()
    assert subscriber.subscribe(name, qos=2) == 2
    mqtt().publish(name, b"once", qos=2)
    message = subscriber.next()
    assert (message.payload, message.qos) == (b"once", 2)


def test_pubacks_come_in_the_order_of_their_publishes(broker, name):
    ids = [65534, 65535, 1, 2, 9, 5]
    with RawMqtt(broker) as client:
        client.connect()
        client.sock.sendall(b"".join(publish_packet(name, b"", number) for number in ids))
        assert [client.read_packet() for _ in ids] == [(PUBACK, n.to_bytes(2, "big")) for n in ids]


def test_a_puback_for_nothing_is_ignored(broker):
    with RawMqtt(broker) as client:
        client.connect()
        assert client.call(packet(PUBACK, b"\x12\x34") + PINGREQ) == PINGRESP


def test_one_unacknowledged_message_keeps_its_id_while_others_pass(mqtt, name):
    client = mqtt(manual_ack=True)
    client.subscribe(name)
    client.publish(name)
    held = client.next()
    for _ in range(30):
        client.publish(name)
        passing = client.next()
        assert passing.mid != held.mid
        client.ack(passing)
