"""MQTT 3.1.1 packet by packet."""

import struct
import uuid

from support.sockets import dial, read_exactly

CONNACK, PUBACK, SUBACK = 0x20, 0x40, 0x90
PINGREQ, PINGRESP = b"\xc0\x00", (0xD0, b"")


def packet(first_byte, payload):
    length, encoded = len(payload), bytearray()
    while length > 0x7F:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([first_byte, *encoded, length]) + payload


def string(text):
    data = text.encode() if isinstance(text, str) else text
    return struct.pack(">H", len(data)) + data


def connect_packet(
    client_id=None, login=("guest", "guest"), keep_alive=0, clean=True, level=4, will=None
):
    """A will is a topic and a payload, at QoS 1."""
    flags = (0xC0 if login else 0) | (0x0C if will else 0) | (0x02 if clean else 0)
    client_id = uuid.uuid4().hex if client_id is None else client_id
    fields = b"".join(map(string, [client_id, *(will or ()), *(login or ())]))
    return packet(0x10, string("MQTT") + struct.pack(">BBH", level, flags, keep_alive) + fields)


def publish_packet(topic, payload, packet_id=None):
    """At QoS 1 if it has an id, else at QoS 0."""
    if packet_id is None:
        return packet(0x30, string(topic) + payload)
    return packet(0x32, string(topic) + struct.pack(">H", packet_id) + payload)


def subscribe_packet(*filters):
    """Takes pairs of filter and QoS."""
    return packet(0x82, b"\x00\x01" + b"".join(string(f) + bytes([qos]) for f, qos in filters))


class RawMqtt:
    def __init__(self, broker):
        self.sock = dial(broker.mqtt)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    def connect(self, **options):
        """Returns CONNACK's return code."""
        kind, payload = self.call(connect_packet(**options))
        assert kind == CONNACK
        return payload[1]

    def subscribe(self, topic_filter, qos):
        assert self.call(subscribe_packet((topic_filter, qos))) == (SUBACK, bytes([0, 1, qos]))

    def call(self, data):
        self.sock.sendall(data)
        return self.read_packet()

    def read_packet(self):
        first_byte, length = read_exactly(self.sock, 1)[0], 0
        for shift in range(0, 28, 7):
            byte = read_exactly(self.sock, 1)[0]
            length |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return first_byte, read_exactly(self.sock, length)
