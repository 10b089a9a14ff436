"""What is particular to STOMP over WebSocket."""

import pytest
from websocket import ABNF, STATUS_NORMAL, WebSocketBadStatusException

from support.samples import EVERY_BYTE
from support.stomp import StompClient
from support.transports import WebSocket


@pytest.fixture
def client(broker):
    with StompClient(WebSocket(broker)) as client:
        yield client.connect()


def test_the_stomp_subprotocol_is_agreed(client):
    assert client.transport.websocket.subprotocol == "v12.stomp"


def test_another_path_is_not_found(broker):
    with pytest.raises(WebSocketBadStatusException) as refusal:
        WebSocket(broker, path="/elsewhere")
    assert refusal.value.status_code == 404


def test_a_ping_is_answered(client):
    client.transport.websocket.ping(b"there?")
    assert client.transport.websocket.recv_data(control_frame=True) == (ABNF.OPCODE_PONG, b"there?")


@pytest.mark.parametrize(
    "body, opcode",
    [
        pytest.param("é☃".encode(), ABNF.OPCODE_TEXT, id="text"),
        pytest.param(EVERY_BYTE, ABNF.OPCODE_BINARY, id="binary", marks=pytest.mark.warren_only),
    ],
)
def test_the_frame_type_suits_the_body(client, name, body, opcode):
    client.subscribe(f"/topic/{name}")
    client.write("SEND", {"destination": f"/topic/{name}"}, body)
    assert client.next().body == body
    assert client.transport.last_opcode == opcode


@pytest.mark.warren_only
def test_pongs_keep_a_page_alive_whose_heart_beats_have_stalled(broker):
    with StompClient(WebSocket(broker)) as client:
        client.connect(headers={"heart-beat": "1000,0"})
        # The library answers each ping. Four take longer than silence is borne.
        for _ in range(4):
            assert client.transport.websocket.recv_data(control_frame=True)[0] == ABNF.OPCODE_PING
        client.disconnect()


def test_a_close_is_answered_with_a_close(client):
    client.transport.websocket.send_close()
    frame = client.transport.websocket.recv_frame()
    assert (frame.opcode, int.from_bytes(frame.data[:2])) == (ABNF.OPCODE_CLOSE, STATUS_NORMAL)
