"""MQTT 5 packet by packet. paho encodes the properties, which go by its names."""

import struct
import uuid
from typing import NamedTuple

from paho.mqtt.properties import Properties

from support.raw_mqtt import CONNACK, PINGREQ, PINGRESP, PUBACK, SUBACK, RawMqtt, packet, string
from support.sockets import read_until_closed

CONNECT, PUBLISH, PUBREC, PUBREL, PUBCOMP = 0x10, 0x30, 0x50, 0x62, 0x70
SUBSCRIBE, UNSUBSCRIBE, DISCONNECT, AUTH, WILL = 0x82, 0xA2, 0xE0, 0xF0, 99 << 4
NO_LOCAL, RETAIN_AS_PUBLISHED, RETAINED_IF_NEW, NO_RETAINED = 0x04, 0x08, 0x10, 0x20
LASTING = {"clean": False, "SessionExpiryInterval": 3600}


class Publish(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    retain: bool
    dup: bool
    id: int
    properties: dict


def pack(kind, values):
    properties = Properties(kind >> 4)
    for name, value in values.items():
        setattr(properties, name, value)
    return properties.pack()


def unpack(kind, data):
    """The properties at the start of `data`, and the rest."""
    properties, length = Properties(kind >> 4).unpack(data)
    names = (name.replace(" ", "") for name in properties.names)
    return {n: getattr(properties, n) for n in names if hasattr(properties, n)}, data[length:]


def will(topic, payload, retain=False, **properties):
    """At QoS 1."""
    return 0x0C | retain << 5, pack(WILL, properties) + string(topic) + string(payload)


def connect_packet(client_id, clean=True, will=(0, b""), login=(), keep_alive=0, **properties):
    flags = (0xC0 if login else 0) | will[0] | clean << 1
    head = string("MQTT") + struct.pack(">BBH", 5, flags, keep_alive) + pack(CONNECT, properties)
    return packet(CONNECT, head + string(client_id) + will[1] + b"".join(map(string, login)))


def publish_packet(topic, payload=b"", qos=1, retain=False, id=1, **properties):
    head = string(topic) + (struct.pack(">H", id) if qos else b"") + pack(PUBLISH, properties)
    return packet(PUBLISH | qos << 1 | retain, head + payload)


def ack(kind, id):
    return packet(kind, struct.pack(">H", id))


class Device(RawMqtt):
    def connect(self, client_id=None, **options):
        """Returns the reason code."""
        client_id = uuid.uuid4().hex if client_id is None else client_id
        return self.read_connack(self.call(connect_packet(client_id, **options)))

    def read_connack(self, reply):
        assert reply[0] == CONNACK, reply
        self.session_present, self.granted = reply[1][0] == 1, unpack(CONNACK, reply[1][2:])[0]
        return reply[1][1]

    def subscribe(self, topic_filter, options=1, **properties):
        body = b"\0\1" + pack(SUBSCRIBE, properties) + string(topic_filter) + bytes([options])
        kind, reply = self.call(packet(SUBSCRIBE, body))
        assert kind == SUBACK
        return reply[3]

    def unsubscribe(self, topic_filter):
        return self.call(packet(UNSUBSCRIBE, b"\0\1\0" + string(topic_filter)))[1][3]

    def publish(self, topic, payload=b"", qos=1, **options):
        """At QoS 1 or 2. Returns the reason code."""
        kind, reply = self.call(publish_packet(topic, payload, qos, **options))
        assert kind == (PUBACK if qos == 1 else PUBREC), (kind, reply)
        if qos == 2:
            assert self.call(ack(PUBREL, 1)) == (PUBCOMP, b"\0\1")
        return reply[2] if reply[2:] else 0

    def next(self, acknowledge=True):
        """The next PUBLISH. One at QoS 2 is left for the caller to acknowledge."""
        kind, body = self.read_packet()
        assert kind & 0xF0 == PUBLISH, (kind, body)
        qos, end = kind >> 1 & 3, 2 + int.from_bytes(body[:2], "big")
        id, rest = (int.from_bytes(body[end : end + 2], "big"), end + 2) if qos else (0, end)
        properties, payload = unpack(PUBLISH, body[rest:]) if body[rest] else ({}, body[rest + 1 :])
        if qos == 1 and acknowledge:
            self.sock.sendall(ack(PUBACK, id))
        topic = body[2:end].decode()
        return Publish(topic, payload, qos, bool(kind & 1), bool(kind & 8), id, properties)

    def assert_quiet(self):
        """The second round trip follows whatever was on its way at the first."""
        assert (self.call(PINGREQ), self.call(PINGREQ)) == (PINGRESP, PINGRESP)

    def disconnect(self, reason=0, **properties):
        self.sock.sendall(packet(DISCONNECT, bytes([reason]) + pack(DISCONNECT, properties)))
        assert read_until_closed(self.sock) == b""

    def farewell(self):
        """The reason code with which the broker hangs up."""
        kind, body = self.read_packet()
        assert (kind, read_until_closed(self.sock)) == (DISCONNECT, b"")
        return body[0]
