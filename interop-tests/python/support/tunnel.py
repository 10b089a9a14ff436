"""A WebSocket for a client that speaks only TCP."""

import select
import socket
import threading
from contextlib import closing, contextmanager, suppress

import websocket

from support.sockets import dial
from support.waiting import PATIENCE_SECONDS


@contextmanager
def tunnel(address, subprotocol):
    """Gives a loopback address whose first connection is carried to the WebSocket at `address`."""
    far = websocket.create_connection(
        f"ws://localhost:{address[1]}/ws",
        socket=dial(address),
        subprotocols=[subprotocol],
        suppress_origin=True,
    )
    with closing(far), socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        carrier = threading.Thread(target=_carry, args=(listener, far))
        carrier.start()
        try:
            yield listener.getsockname()
        finally:
            carrier.join()


def _carry(listener, far):
    with listener.accept()[0] as near, suppress(ConnectionError):
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while ready := select.select([near, far], [], [], PATIENCE_SECONDS)[0]:
            source, send = (near, far.send_binary) if near in ready else (far, near.sendall)
            if not (data := near.recv(65536) if source is near else far.recv()):
                return
            send(data)
