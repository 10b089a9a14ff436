"""The two ways to reach STOMP. `receive` returns nothing once the broker has hung up."""

import websocket

from support.sockets import dial
from support.waiting import PATIENCE_SECONDS


class Tcp:
    def __init__(self, broker):
        self.sock = dial(broker.stomp)

    def send(self, data):
        self.sock.sendall(data)

    def receive(self):
        try:
            return self.sock.recv(65536)
        except ConnectionResetError:
            return b""


class WebSocket:
    """`host`, `origin` and `header` change the request's text; the socket goes to the broker."""

    def __init__(self, broker, path="/ws", **request):
        self.sock = dial(broker.web_stomp)
        self.last_opcode = None
        self.websocket = websocket.create_connection(
            f"ws://localhost:{broker.web_stomp[1]}{path}",
            socket=self.sock,
            timeout=PATIENCE_SECONDS,
            subprotocols=["v12.stomp"],
            suppress_origin="origin" not in request,
            **request,
        )

    def send(self, data):
        self.websocket.send_binary(data)

    def receive(self):
        try:
            self.last_opcode, data = self.websocket.recv_data()
        except (ConnectionError, websocket.WebSocketConnectionClosedException):
            return b""
        return b"" if self.last_opcode == websocket.ABNF.OPCODE_CLOSE else data
