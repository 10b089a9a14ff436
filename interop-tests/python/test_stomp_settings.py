"""The `stomp.*` and `web_stomp.*` settings."""

import pytest
from websocket import ABNF, WebSocketBadStatusException

from support.stomp import StompClient
from support.transports import Tcp, WebSocket


def test_a_client_that_names_no_user_or_vhost_gets_the_defaults(warren, transport):
    warren.configure(
        "default_user = app\ndefault_pass = secret\ndefault_vhost = shop\n"
        "stomp.default_user = app\nstomp.default_pass = secret\nstomp.default_vhost = shop"
    ).start()
    with StompClient(transport(warren.addresses)) as client:
        client.write("CONNECT", {"accept-version": "1.2"})
        assert client.read().command == "CONNECTED"


def test_the_default_password_is_not_tried_on_another_user(warren):
    warren.configure("stomp.default_user = app\nstomp.default_pass = guest").start()
    with StompClient(Tcp(warren.addresses)) as client:
        assert client.try_connect(login=None, headers={"login": "guest"}).command == "ERROR"


def test_a_frame_past_the_limit_gets_an_error_that_states_it(warren, transport):
    warren.configure("stomp.max_frame_size = 1000").start()
    with StompClient(transport(warren.addresses)) as client:
        client.connect().send("/topic/a", b"x" * 900)
        client.write("SEND", {"destination": "/topic/a"}, b"x" * 1000)
        (error,) = iter(client.read, None)
        assert b"larger than 1000 bytes" in error.body


def test_the_path_and_the_frame_type_can_be_chosen(warren):
    warren.configure("web_stomp.ws_path = /stomp\nweb_stomp.ws_frame = binary").start()
    with StompClient(WebSocket(warren.addresses, path="/stomp")) as client:
        assert client.connect().transport.last_opcode == ABNF.OPCODE_BINARY


def test_an_allow_list_admits_its_origins_and_no_other(warren):
    warren.configure("web_stomp.allow_origins.1 = https://app.example").start()
    with StompClient(WebSocket(warren.addresses, origin="https://app.example")) as client:
        assert client.try_connect().command == "CONNECTED"
    with pytest.raises(WebSocketBadStatusException) as refusal:
        WebSocket(warren.addresses, origin="http://localhost")
    assert refusal.value.status_code == 403
