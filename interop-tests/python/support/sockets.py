"""Plain TCP, for what client libraries hide or refuse to send."""

import socket

from support.waiting import PATIENCE_SECONDS


def dial(address):
    sock = socket.create_connection(address, timeout=PATIENCE_SECONDS)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def read_exactly(sock, count):
    data = bytearray()
    while len(data) < count:
        chunk = sock.recv(count - len(data))
        if not chunk:
            raise ConnectionError("the broker closed the connection")
        data += chunk
    return bytes(data)


def read_until_closed(sock):
    """All that the broker still sends. Times out if it does not hang up."""
    data = b""
    try:
        while chunk := sock.recv(65536):
            data += chunk
    except ConnectionResetError:
        pass
    return data
