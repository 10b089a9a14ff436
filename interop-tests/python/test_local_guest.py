"""A page from elsewhere cannot use a visitor's browser to log in as `guest`."""

import pytest

from support.stomp import StompClient
from support.transports import WebSocket

LOCAL = [
    {},
    {"origin": "http://localhost:8080"},
    {"origin": "https://localhost"},
    {"origin": "http://127.0.0.1:3000"},
    {"origin": "http://[::1]:3000"},
    {"host": "127.0.0.1:15674"},
    {"host": "[::1]:15674"},
]
NOT_LOCAL = [
    {"origin": "https://site.example"},
    {"origin": "null"},
    {"origin": "http://localhost.site.example"},
    {"origin": "http://127.0.0.1.site.example"},
    {"host": "site.example:15674"},
    {"host": "site.example", "origin": "http://localhost"},
    {"header": ["X-Forwarded-For: 192.0.2.1"]},
    {"header": ["X-Forwarded-For: 127.0.0.1"]},
    {"header": ["Forwarded: for=192.0.2.1"]},
]


def reply_to_login(broker, request, login=("guest", "guest")):
    with StompClient(WebSocket(broker, **request)) as client:
        return client.try_connect(login).command


@pytest.mark.parametrize("upgrade", LOCAL, ids=str)
def test_guest_logs_in_from_a_local_page(broker, upgrade):
    assert reply_to_login(broker, upgrade) == "CONNECTED"


@pytest.mark.warren_only
@pytest.mark.parametrize("upgrade", NOT_LOCAL, ids=str)
def test_guest_is_refused_when_the_request_is_not_local(broker, upgrade):
    assert reply_to_login(broker, upgrade) == "ERROR"


@pytest.mark.warren_only
def test_leaving_out_the_login_does_not_get_around_the_rule(broker):
    assert reply_to_login(broker, NOT_LOCAL[0], login=None) == "ERROR"


def test_other_users_log_in_from_any_page(warren):
    warren.configure("default_user = app\ndefault_pass = secret").start()
    for upgrade in NOT_LOCAL:
        assert reply_to_login(warren.addresses, upgrade, ("app", "secret")) == "CONNECTED"


def test_guest_logs_in_from_any_page_once_no_user_is_loopback_only(warren):
    warren.configure("loopback_users = none").start()
    assert reply_to_login(warren.addresses, NOT_LOCAL[0]) == "CONNECTED"
