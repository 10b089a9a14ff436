"""Numbered, checksummed bodies, and the record of what became of them."""

import struct
import zlib

PREFIX = struct.Struct(">II")


def _checksum(stream, number, filler):
    return zlib.crc32(filler, zlib.crc32(f"{stream} {number}".encode()))


def make_body(stream, number, filler):
    return PREFIX.pack(number, _checksum(stream, number, filler)) + filler


class Ledger:
    """What one queue was promised, and what it has delivered.

    A crash may lose a message that was not confirmed, and may repeat one whose ack was not yet
    on disk. It may do nothing else.
    """

    def __init__(self, queue, stream):
        self.queue = queue
        self.stream = stream
        self.confirmed = set()
        self._seen = set()
        self._highest = -1
        self._previous = -1

    def begin_consumer(self):
        self._previous = -1

    def record(self, body, redelivered):
        number, checksum = PREFIX.unpack_from(body)
        where = f"message {number} of {self.queue}"
        assert checksum == _checksum(self.stream, number, body[PREFIX.size :]), (
            f"{where} is corrupt"
        )
        assert number > self._previous, f"{where} came after {self._previous}"
        if number in self._seen:
            assert redelivered, f"{where} came again, not marked as redelivered"
        else:
            assert number > self._highest, f"{where} first came after {self._highest}"
        self._seen.add(number)
        self._previous = number
        self._highest = max(self._highest, number)

    def owed(self):
        return sorted(self.confirmed - self._seen)
