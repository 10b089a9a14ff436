"""The `stomp.*` and `web_stomp.*` settings."""

from base64 import b64encode

import pytest
from websocket import ABNF, WebSocketBadStatusException

from support.stomp import StompClient
from support.transports import Tcp, WebSocket
from support.waiting import eventually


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


def test_a_topic_can_use_another_exchange(warren):
    warren.configure("stomp.default_topic_exchange = amq.direct").start()
    with StompClient(Tcp(warren.addresses)) as client:
        client.connect().subscribe("/topic/a")
        client.send("/exchange/amq.direct/a", b"1")
        client.send("/topic/a", b"2")
        assert [message.body for message in client.take(2)] == [b"1", b"2"]


def test_a_nack_can_discard_by_default(warren):
    warren.configure("stomp.default_nack_requeue = false").start()
    with StompClient(Tcp(warren.addresses)) as client:
        client.connect().subscribe("/queue/jobs", ack="client", headers={"prefetch-count": 1})
        for body in [b"1", b"2"]:
            client.send("/queue/jobs", body)
        client.write("NACK", {"id": client.next().headers["ack"], "requeue": "true"})
        again = client.next()
        client.write("NACK", {"id": again.headers["ack"]})
        assert (again.body, client.next().body) == (b"1", b"2")


def test_an_implicit_connect_is_for_stomp_commands_over_tcp(warren):
    warren.configure("stomp.implicit_connect = true").start()
    with StompClient(Tcp(warren.addresses)) as client:
        client.subscribe("/topic/a")
    for transport, command in [(Tcp, "POST / HTTP/1.1"), (WebSocket, "SEND")]:
        with StompClient(transport(warren.addresses)) as client:
            client.write(command, {"destination": "/topic/a"})
            assert [it.headers["message"] for it in iter(client.read, None)] == ["Illegal command"]


def test_the_servers_name_can_be_hidden(warren):
    warren.configure("stomp.hide_server_info = true").start()
    with StompClient(Tcp(warren.addresses)) as client:
        assert list(client.try_connect().headers) == ["session", "heart-beat", "version"]


def test_stomp_can_have_its_own_time_to_log_in(warren):
    warren.configure("handshake_timeout = infinity\nstomp.login_timeout = 100").start()
    with StompClient(Tcp(warren.addresses)) as client:
        assert client.read() is None


def test_http_auth_takes_the_place_of_the_login_in_connect(warren):
    warren.configure("web_stomp.use_http_auth = true").start()
    for pair, login, reply in [
        (b"guest:guest", ("nobody", "wrong"), "CONNECTED"),
        (b"guest:wrong", ("guest", "guest"), "ERROR"),
        (b"no colon", ("guest", "guest"), "ERROR"),
    ]:
        header = [f"Authorization: Basic {b64encode(pair).decode()}"]
        with StompClient(WebSocket(warren.addresses, header=header)) as client:
            assert client.try_connect(login).command == reply


def test_a_client_past_max_connections_is_refused_until_another_leaves(warren):
    def is_admitted():
        with StompClient(WebSocket(warren.addresses)) as client:
            return client.try_connect().command == "CONNECTED"

    warren.configure("web_stomp.max_connections = 1").start()
    with StompClient(WebSocket(warren.addresses)) as first:
        first.connect()
        assert not is_admitted()
    eventually(is_admitted, "a free place")


def test_a_websocket_message_past_its_limit_closes_with_the_status_for_size(warren):
    warren.configure("web_stomp.ws_opts.max_frame_size = 200").start()
    with StompClient(WebSocket(warren.addresses)) as client:
        client.connect().write("SEND", {"destination": "/topic/a"}, b"x" * 200)
        assert int.from_bytes(client.transport.websocket.recv_frame().data) == 1009


def test_a_silent_websocket_is_closed_at_the_idle_timeout(warren):
    warren.configure("web_stomp.ws_opts.idle_timeout = 100").start()
    with StompClient(WebSocket(warren.addresses)) as client:
        assert client.connect().read() is None
