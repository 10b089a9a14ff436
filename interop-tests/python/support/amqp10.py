"""AMQP 1.0 through Qpid Proton, and frame by frame."""

import struct
from contextlib import contextmanager

from proton import Data, Delivery, Described, Message, symbol, uint, ulong
from proton.utils import BlockingConnection

from support.sockets import dial, read_exactly
from support.waiting import PATIENCE_SECONDS

OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE = range(0x10, 0x19)
ACCEPTED, REJECTED, RELEASED, MODIFIED, SOURCE, TARGET = range(0x24, 0x2A)
COORDINATOR, DECLARE, DISCHARGE, DECLARED, TRANSACTIONAL = range(0x30, 0x35)
SASL_INIT, SASL_OUTCOME = 0x41, 0x44


@contextmanager
def connect(broker, user="guest", password="guest", scheme="amqp", **options):
    connection = BlockingConnection(
        "{}://{}:{}".format(scheme, *broker.amqp),
        timeout=PATIENCE_SECONDS,
        user=user,
        password=password,
        allowed_mechs="PLAIN",
        **options,
    )
    try:
        yield connection
    finally:
        connection.close()


def data(body, **fields):
    """A message whose body is a data section."""
    return Message(body=body, inferred=True, **fields)


def take(receiver):
    message = receiver.receive()
    receiver.accept()
    return message


def modify(receiver, failed=False, undeliverable=False, annotations=None):
    delivery = receiver.fetcher.unsettled[0]
    delivery.local.failed, delivery.local.undeliverable = failed, undeliverable
    delivery.local.annotations = {symbol(k): v for k, v in (annotations or {}).items()}
    receiver.settle(Delivery.MODIFIED)


def composite(code, *fields):
    return Described(ulong(code), list(fields))


class RawAmqp10:
    """One session, on channel 0."""

    def __init__(self, broker, window=1000, frame_max=65536, idle_ms=0):
        self.sock = dial(broker.amqp)
        self.next_id = self.received = 0
        self.decoders = []
        self.sock.sendall(b"AMQP\3\1\0\0")
        self.write(SASL_INIT, symbol("PLAIN"), b"\0guest\0guest", kind=1)
        read_exactly(self.sock, 8)
        assert self.expect(SASL_OUTCOME)[0] == 0
        self.sock.sendall(b"AMQP\0\1\0\0")
        self.write(OPEN, "raw", None, uint(frame_max), None, uint(idle_ms))
        self.write(BEGIN, None, uint(0), uint(window), uint(1000))
        read_exactly(self.sock, 8)
        self.expect(BEGIN)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    def write(self, code, *fields, payload=b"", kind=0):
        encoder = Data()
        encoder.put_object(composite(code, *fields))
        self.write_frame(bytes(encoder.encode()) + payload, kind)

    def write_frame(self, body, kind=0):
        self.sock.sendall(struct.pack(">IBBH", 8 + len(body), 2, kind, 0) + body)

    def read(self):
        """A frame's code, fields and payload. A heartbeat has no code."""
        size = struct.unpack(">I", read_exactly(self.sock, 8)[:4])[0]
        # Binary fields are views into the decoder, so it must outlive them.
        body, decoder = read_exactly(self.sock, size - 8), Data()
        self.decoders.append(decoder)
        if not body:
            return None, [], b""
        used = decoder.decode(body)
        decoder.rewind()
        decoder.next()
        performative = decoder.get_object()
        self.received += performative.descriptor == TRANSFER
        return performative.descriptor, performative.value + [None] * 14, body[used:]

    def expect(self, code):
        """The fields of the next frame of that kind, with its payload last."""
        while (frame := self.read())[0] != code:
            assert frame[0] not in (DETACH, END, CLOSE), frame
        return [*frame[1], frame[2]]

    def attach_sender(self, handle, target):
        source = composite(SOURCE)
        fields = (False, None, None, source, target, None, None, uint(0))
        self.write(ATTACH, f"link-{handle}", uint(handle), *fields)
        self.expect(FLOW)

    def attach_receiver(self, handle, address, *source):
        termini = composite(SOURCE, address, *source), composite(TARGET)
        self.write(ATTACH, f"link-{handle}", uint(handle), True, None, None, *termini)
        return self.expect(ATTACH)

    def flow(self, handle, count, credit, window=1000, drain=False, echo=False):
        session = map(uint, (self.received, window, self.next_id, 1000))
        self.write(FLOW, *session, uint(handle), uint(count), uint(credit), None, drain, echo)

    def send(self, handle, payload, state=None):
        """Returns the state in which the broker settles it."""
        fields = (uint(self.next_id), b"%d" % self.next_id, uint(0), False, False, None, state)
        self.next_id += 1
        self.write(TRANSFER, uint(handle), *fields, payload=payload)
        return self.expect(DISPOSITION)[4]

    def receive(self):
        """The delivery id and message of a transfer in one frame."""
        fields, message = self.expect(TRANSFER), Message()
        message.decode(fields[-1])
        message.body = bytes(message.body)
        return fields[1], message
