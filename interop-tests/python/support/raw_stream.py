"""The stream protocol frame by frame, for what rstream hides or refuses to send."""

import struct
from collections import deque
from enum import IntEnum

from support.sockets import dial, read_exactly

Key = IntEnum(
    "Key",
    """DECLARE_PUBLISHER PUBLISH CONFIRM PUBLISH_ERROR QUERY_SEQUENCE DELETE_PUBLISHER SUBSCRIBE
    DELIVER CREDIT STORE_OFFSET QUERY_OFFSET UNSUBSCRIBE CREATE DELETE METADATA METADATA_UPDATE
    PEER_PROPERTIES SASL_HANDSHAKE SASL_AUTHENTICATE TUNE OPEN CLOSE HEARTBEAT ROUTE PARTITIONS
    CONSUMER_UPDATE COMMAND_VERSIONS STATS CREATE_SUPER_STREAM DELETE_SUPER_STREAM""",
)
Code = IntEnum(
    "Code",
    """OK NO_STREAM SUBSCRIPTION_EXISTS NO_SUBSCRIPTION STREAM_EXISTS NOT_AVAILABLE NO_MECHANISM
    LOGIN_FAILED SASL_ERROR CHALLENGE LOOPBACK VHOST_REFUSED UNKNOWN_FRAME TOO_LARGE INTERNAL
    ACCESS_REFUSED PRECONDITION NO_PUBLISHER NO_OFFSET OTHER_MECHANISM OTHER_USER""",
)
RESPONSE = 0x8000
FIRST = b"\0\1"


def u16(number):
    return struct.pack(">H", number)


def u64(number):
    return struct.pack(">Q", number)


def sized(data):
    return struct.pack(">I", len(data)) + data


def encode(field):
    """An int is one byte, and bytes are themselves."""
    match field:
        case int():
            return bytes([field])
        case str():
            return u16(len(field.encode())) + field.encode()
        case list() | dict():
            items = field.items() if isinstance(field, dict) else field
            return struct.pack(">I", len(items)) + b"".join(map(encode, items))
        case tuple():
            return b"".join(map(encode, field))
    return field


class RawStream:
    def __init__(self, broker):
        self.sock = dial(broker.stream)
        self._early = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    def log_in(self, user="guest", password="guest"):
        return self.code(Key.SASL_AUTHENTICATE, "PLAIN", sized(f"\0{user}\0{password}".encode()))

    def open(self, user="guest", password="guest", vhost="/"):
        self.ask(Key.PEER_PROPERTIES, {})
        self.ask(Key.SASL_HANDSHAKE)
        assert self.log_in(user, password) == Code.OK
        self.write(Key.TUNE, self.expect(Key.TUNE))
        self.properties = self.ask(Key.OPEN, vhost)
        return self

    def write(self, key, *fields):
        self.sock.sendall(sized(u16(key) + u16(1) + encode(fields)))

    def read(self):
        frame = read_exactly(self.sock, int.from_bytes(read_exactly(self.sock, 4)))
        return int.from_bytes(frame[:2]), frame[4:]

    def expect(self, key):
        found, fields = self._early.popleft() if self._early else self.read()
        assert found == key, (found, fields)
        return fields

    def call(self, key, *fields):
        """The response, from behind its correlation id."""
        self.write(key, bytes(4), *fields)
        while (frame := self.read())[0] != key | RESPONSE:
            self._early.append(frame)
        return frame[1][4:]

    def code(self, key, *fields):
        return Code(int.from_bytes(self.call(key, *fields)[:2]))

    def ask(self, key, *fields):
        response = self.call(key, *fields)
        assert Code(int.from_bytes(response[:2])) == Code.OK
        return response[2:]

    def send(self, records, first_id=0):
        """Publishes one frame as publisher 0."""
        self.write(Key.PUBLISH, 0, [(u64(n), sized(it)) for n, it in enumerate(records, first_id)])

    def confirmed(self):
        return [it for (it,) in struct.iter_unpack(">Q", self.expect(Key.CONFIRM)[5:])]

    def next_chunk(self):
        """The records of the next delivery."""
        entries, records = memoryview(self.expect(Key.DELIVER))[49:], []
        while entries:
            end = 4 + int.from_bytes(entries[:4])
            records.append(bytes(entries[4:end]))
            entries = entries[end:]
        return records
