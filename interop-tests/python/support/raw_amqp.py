"""AMQP 0-9-1 frame by frame. Only pika's codec is used."""

import struct

from pika import frame, spec

from support.sockets import dial, read_exactly

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
FRAME_OVERHEAD = 8


def encode_frame(kind, channel, payload):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def encode_method(method, channel=1):
    return frame.Method(channel, method).marshal()


def encode_header(body_size, properties=b"\x00\x00"):
    return encode_frame(HEADER, 1, struct.pack(">HHQ", 60, 0, body_size) + properties)


def encode_properties(properties):
    return b"".join(properties.encode())


def only_headers(table):
    """Properties that hold these encoded table entries and nothing else."""
    return struct.pack(">HI", spec.BasicProperties.FLAG_HEADERS, len(table)) + table


class RawAmqp:
    """A connection that has read `connection.start`. Content goes over channel 1."""

    def __init__(self, broker):
        self.capabilities = {"authentication_failure_close": True}
        self.sock = dial(broker.amqp)
        self.sock.sendall(PROTOCOL_HEADER)
        self.start = self.expect(spec.Connection.Start)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    def log_in(self, password="guest"):
        properties = {"capabilities": self.capabilities}
        self.send(spec.Connection.StartOk(properties, "PLAIN", f"\0guest\0{password}"), 0)

    def open(self, heartbeat=0, frame_max=131072):
        self.log_in()
        self.tune = self.expect(spec.Connection.Tune)
        self.frame_max = frame_max
        self.send(spec.Connection.TuneOk(self.tune.channel_max, frame_max, heartbeat), 0)
        self.send(spec.Connection.Open("/"), 0)
        self.expect(spec.Connection.OpenOk)
        self.call(spec.Channel.Open(), spec.Channel.OpenOk)
        return self

    def send(self, method, channel=1):
        self.sock.sendall(encode_method(method, channel))

    def call(self, method, reply):
        self.send(method)
        return self.expect(reply)

    def select_confirms(self):
        self.call(spec.Confirm.Select(), spec.Confirm.SelectOk)
        return self

    def encode_publish(self, exchange, key, body, properties=b"\x00\x00", mandatory=False):
        publish = spec.Basic.Publish(exchange=exchange, routing_key=key, mandatory=mandatory)
        step = self.frame_max - FRAME_OVERHEAD
        pieces = [encode_frame(BODY, 1, body[at : at + step]) for at in range(0, len(body), step)]
        return b"".join([encode_method(publish), encode_header(len(body), properties), *pieces])

    def publish(self, *arguments, **options):
        self.sock.sendall(self.encode_publish(*arguments, **options))

    def read_frame(self):
        """The next frame's kind and payload."""
        kind, _, size = struct.unpack(">BHI", read_exactly(self.sock, 7))
        rest = read_exactly(self.sock, size + 1)
        assert rest[-1] == 0xCE
        return kind, rest[:-1]

    def expect(self, method_type):
        kind, payload = self.read_frame()
        while kind == HEARTBEAT:
            kind, payload = self.read_frame()
        method = frame.decode_frame(encode_frame(kind, 0, payload))[1].method
        assert isinstance(method, method_type), method
        return method

    def read_content(self):
        """The encoded properties, and the payload of each body frame."""
        kind, header = self.read_frame()
        assert kind == HEADER
        size, pieces = struct.unpack_from(">Q", header, 4)[0], []
        while sum(map(len, pieces)) < size:
            pieces.append(self.read_frame()[1])
        return header[12:], pieces


class Confirms:
    """Which of a channel's publishes the broker has still to confirm."""

    def __init__(self, client):
        self._client = client
        self._last_tag = 0
        self.pending = {}

    def expect(self, note=None):
        self._last_tag += 1
        self.pending[self._last_tag] = note

    def read(self):
        """Waits for one `basic.ack`, and returns the notes of the publishes that it covers."""
        ack = self._client.expect(spec.Basic.Ack)
        assert ack.delivery_tag in self.pending, f"confirmed twice, or never sent: {ack}"
        earlier = [tag for tag in self.pending if ack.multiple and tag < ack.delivery_tag]
        return [self.pending.pop(tag) for tag in [*earlier, ack.delivery_tag]]

    def read_all(self):
        while self.pending:
            self.read()
