"""STOMP 1.2 frame by frame, over either transport."""

import itertools
from collections import deque
from typing import NamedTuple


class Frame(NamedTuple):
    command: str
    headers: dict
    body: bytes


def encode(command, headers, body=b""):
    if body:
        headers = headers | {"content-length": len(body)}
    lines = [command, *(f"{name}:{value}" for name, value in headers.items()), "", ""]
    return "\n".join(lines).encode() + body + b"\0"


def decode(data):
    """The first frame and what follows it, or None while the frame is incomplete."""
    head, complete, rest = data.lstrip(b"\r\n").partition(b"\n\n")
    if not complete:
        return None
    command, *lines = head.decode().split("\n")
    headers = {}
    for line in lines:
        headers.setdefault(*line.split(":", 1))
    end = int(headers.get("content-length", rest.find(b"\0")))
    if not 0 <= end < len(rest):
        return None
    assert rest[end] == 0
    return Frame(command, headers, rest[:end]), rest[end + 1 :]


class StompClient:
    def __init__(self, transport):
        self.transport = transport
        self._unread = b""
        self._messages = deque()
        self._ids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.transport.sock.close()

    def try_connect(self, login=("guest", "guest"), command="CONNECT", headers=None):
        headers = {"accept-version": "1.2", "host": "/"} | (headers or {})
        if login:
            headers |= {"login": login[0], "passcode": login[1]}
        self.write(command, headers)
        return self.read()

    def connect(self, **options):
        reply = self.try_connect(**options)
        assert reply.command == "CONNECTED", reply
        return self

    def write(self, command, headers, body=b""):
        self.transport.send(encode(command, headers, body))

    def read(self):
        """The next frame, or None if the broker hangs up first."""
        while not (decoded := decode(self._unread)):
            if not (data := self.transport.receive()):
                return None
            self._unread += data
        frame, self._unread = decoded
        return frame

    def request(self, command, headers, body=b""):
        """Sends a frame and waits for its receipt."""
        receipt = f"receipt-{next(self._ids)}"
        self.write(command, headers | {"receipt": receipt}, body)
        while (frame := self.read()) and frame.command == "MESSAGE":
            self._messages.append(frame)
        assert frame and frame.command == "RECEIPT", frame
        assert frame.headers["receipt-id"] == receipt

    def send(self, destination, body, headers=None):
        self.request("SEND", {"destination": destination} | (headers or {}), body)

    def subscribe(self, destination, ack="auto", headers=None):
        defaults = {"destination": destination, "id": f"sub-{next(self._ids)}", "ack": ack}
        headers = defaults | (headers or {})
        self.request("SUBSCRIBE", headers)
        return headers["id"]

    def next(self):
        frame = self._messages.popleft() if self._messages else self.read()
        assert frame and frame.command == "MESSAGE", frame
        return frame

    def take(self, count):
        return [self.next() for _ in range(count)]

    def disconnect(self):
        self.request("DISCONNECT", {})
