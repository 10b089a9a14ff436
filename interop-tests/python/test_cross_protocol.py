"""Each protocol reaches each other one, through `amq.topic` and through queues."""

import copy
import struct

import pika
import pytest

from support.amqp import PERSISTENT, Consumer, bound_queue, fill, get
from support.raw_amqp import only_headers
from support.samples import EVERY_BYTE, EVERY_PROPERTY


@pytest.fixture
def service(channel, name):
    """A 0-9-1 consumer of every topic under `name`."""
    return Consumer(channel, bound_queue(channel, "amq.topic", f"{name}.#"))


def test_one_reading_reaches_a_browser_and_a_durable_queue(mqtt, stomp, channel, scratch):
    channel.queue_declare(scratch, durable=True)
    channel.queue_bind(scratch, "amq.topic", f"{scratch}.*.temperature")
    browser = stomp()
    browser.subscribe(f"/topic/{scratch}.#")
    mqtt().publish(f"{scratch}/attic/temperature", b"21.5")
    message = browser.next()
    assert message.headers["destination"] == f"/topic/{scratch}.attic.temperature"
    assert message.body == Consumer(channel, scratch).next().body == b"21.5"


@pytest.mark.parametrize("qos, delivery_mode", [(0, 1), (1, 2)])
def test_mqtt_reaches_amqp_with_qos_as_delivery_mode(mqtt, service, name, qos, delivery_mode):
    mqtt().publish(f"{name}/a/b", EVERY_BYTE, qos)
    method, properties, body = service.next()
    assert (method.exchange, method.routing_key, body) == ("amq.topic", f"{name}.a.b", EVERY_BYTE)
    assert properties.delivery_mode == delivery_mode


def test_amqp_sees_rabbitmqs_key_for_a_topic_with_dots(mqtt, service, name):
    mqtt().publish(f"{name}/spBv1.0/10.0.0.7")
    assert service.next().method.routing_key == f"{name}.spBv1.0.10.0.0.7"


@pytest.mark.warren_only
def test_a_topic_too_long_for_a_key_is_cut_at_a_character_and_kept_in_a_header(mqtt, service, name):
    topic = f"{name}/x" + "é" * 200
    mqtt().publish(topic)
    method, properties, _ = service.next()
    assert method.routing_key == topic.replace("/", ".").encode()[:255].decode(errors="ignore")
    assert topic in properties.headers.values()


@pytest.mark.parametrize("delivery_mode, qos", [(1, 0), (2, 1)])
def test_amqp_reaches_mqtt_with_delivery_mode_as_qos(mqtt, channel, name, delivery_mode, qos):
    device = mqtt()
    device.subscribe(f"{name}/+/b", qos=1)
    properties = pika.BasicProperties(delivery_mode=delivery_mode)
    channel.basic_publish("amq.topic", f"{name}.a.b", EVERY_BYTE, properties)
    message = device.next()
    assert (message.topic, message.payload, message.qos) == (f"{name}/a/b", EVERY_BYTE, qos)


def test_amqp_reaches_an_mqtt_session_that_is_away(mqtt, channel, name):
    device = mqtt(name, clean=False)
    device.subscribe(f"{name}/command")
    device.close()
    channel.basic_publish("amq.topic", f"{name}.command", b"reboot", PERSISTENT)
    assert mqtt(name, clean=False).next().payload == b"reboot"


def test_stomp_reaches_mqtt(mqtt, stomp, name):
    device = mqtt()
    device.subscribe(f"{name}/#")
    stomp().send(f"/topic/{name}.lamp", b"on", {"persistent": "true"})
    message = device.next()
    assert (message.topic, message.payload, message.qos) == (f"{name}/lamp", b"on", 1)


def test_amqp_properties_become_stomp_headers(stomp, channel, name):
    browser = stomp()
    browser.subscribe(f"/topic/{name}")
    properties = copy.copy(EVERY_PROPERTY)
    properties.headers = {"text": "é☃", "number": -7}
    channel.basic_publish("amq.topic", name, b"{}", properties)
    expected = {
        "content-type": "application/json",
        "content-encoding": "identity",
        "persistent": "true",
        "priority": "5",
        "correlation-id": "correlation",
        "reply-to": "/reply-queue/replies",
        "amqp-message-id": "message",
        "timestamp": "1700000000",
        "type": "reading",
        "user-id": "guest",
        "app-id": "interop",
        "text": "é☃",
        "number": "-7",
    }
    headers = browser.next().headers
    assert {key: headers.get(key) for key in expected} == expected


@pytest.mark.warren_only
def test_boolean_and_float_headers_reach_stomp_as_text(stomp, raw_amqp, name):
    browser = stomp()
    browser.subscribe(f"/topic/{name}")
    # pika cannot encode a float.
    table = b"\x02ont\x01" + b"\x05leveld" + struct.pack(">d", 1.5)
    raw_amqp.open().publish("amq.topic", name, b"", only_headers(table))
    headers = browser.next().headers
    assert (headers["on"], headers["level"]) == ("true", "1.5")


def test_stomp_headers_become_amqp_properties(stomp, service, name):
    headers = {
        "content-type": "text/plain",
        "persistent": "true",
        "priority": "3",
        "correlation-id": "correlation",
        "amqp-message-id": "message",
        "type": "command",
        "colour": "red",
    }
    stomp().send(f"/topic/{name}.a", EVERY_BYTE, headers)
    method, properties, body = service.next()
    assert (method.exchange, method.routing_key, body) == ("amq.topic", f"{name}.a", EVERY_BYTE)
    assert (properties.content_type, properties.type) == ("text/plain", "command")
    assert (properties.delivery_mode, properties.priority) == (2, 3)
    assert (properties.correlation_id, properties.message_id) == ("correlation", "message")
    assert properties.headers["colour"] == "red"


@pytest.mark.warren_only
def test_stomps_framing_headers_do_not_leak(stomp, service, name):
    stomp().send(f"/topic/{name}", b"body", {"colour": "red"})
    assert service.next().properties.headers == {"colour": "red"}


def test_a_stomp_queue_is_the_durable_amqp_queue_of_that_name(stomp, channel, scratch):
    client = stomp()
    client.send(f"/queue/{scratch}", b"from stomp")
    channel.queue_declare(scratch, durable=True)
    assert get(channel, scratch).body == b"from stomp"
    fill(channel, scratch, b"from amqp")
    client.subscribe(f"/queue/{scratch}")
    assert client.next().body == b"from amqp"
