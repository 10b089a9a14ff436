"""Which certificates are let in, and as whom."""

import queue
import ssl

import paho.mqtt.client as paho
import pika
import pytest
from pika.exceptions import AuthenticationError, ProbableAuthenticationError

from support import amqp
from support.process import run
from support.sockets import dial
from support.stomp import decode, encode
from support.tls import CLIENT, Certificates, connect_amqp, dial_tls
from support.waiting import PATIENCE_SECONDS, eventually

NAMES = f"{CLIENT}\nsubjectAltName=DNS:a.example,email:ann@example.com,DNS:b.example"
LONG_AGO = ("-startdate", "20200101000000Z", "-enddate", "20200102000000Z")


def start(warren, certificates, lines="", user=None):
    warren.configure(certificates.settings(f"anonymous_login_user = none\n{lines}")).start()
    if user:
        warren.ctl("add_user", user, "unused")
        warren.ctl("set_permissions", user, ".*", ".*", ".*")


def mqtt_answer(warren, context, client_id="", login=None):
    answers = queue.Queue()
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
    client.on_connect = lambda _c, _u, _flags, code, _p: answers.put(str(code))
    client.tls_set_context(context)
    if login:
        client.username_pw_set(*login)
    client.connect(*warren.listeners["mqtt/ssl"])
    client.loop_start()
    answer = answers.get(timeout=PATIENCE_SECONDS)
    client.disconnect()
    client.loop_stop()
    return answer


def stomp_answer(warren, context, **headers):
    """The first frame's command, or the name of the TLS alert."""
    try:
        with dial_tls(warren.listeners["stomp/ssl"], context) as sock:
            sock.sendall(encode("CONNECT", headers))
            return decode(sock.recv(4096))[0].command
    except ssl.SSLError as error:
        return error.reason


@pytest.mark.parametrize(
    ("source", "user"),
    [
        ("distinguished_name", r"CN=ann,O=Acme\, Inc."),
        ("common_name", "ann"),
        ("subject_alternative_name\nssl_cert_login_san_index = 1", "b.example"),
        ("subject_alt_name\nssl_cert_login_san_type = email", "ann@example.com"),
    ],
)
def test_each_protocol_logs_in_the_user_that_is_named(warren, certificates, source, user):
    context = certificates.context(certificates.issue("ann", "/O=Acme, Inc./CN=ann", NAMES))
    start(warren, certificates, f"ssl_cert_login_from = {source}", user)
    with connect_amqp(warren, context) as connection:
        # The broker refuses a user id that is not the connection's.
        properties = pika.BasicProperties(user_id=user)
        amqp.confirming_channel(connection).basic_publish("", "", b"", properties)
    assert mqtt_answer(warren, context) == "Success"
    assert stomp_answer(warren, context) == "CONNECTED"


def test_an_unusual_subject_is_spelt_as_rabbitmq_spells_it(warren, certificates):
    subject = "/DC=ex/street=Main 1/O=#Acme /OU=a+UID=u1/serialNumber=42/emailAddress=a@b.c/CN=Zoë~"
    user = (
        r"CN=Zo\C3\AB\7E,EMAILADDRESS=a@b.c,SERIALNUMBER=42,OU=a+UID=u1,O=\#Acme\ ,"
        "2.5.4.9=Main 1,DC=ex"
    )
    certificates.issue("odd", subject, options=["-preserveDN"])
    start(warren, certificates, "ssl_cert_login_from = distinguished_name", user)
    assert stomp_answer(warren, certificates.context("odd")) == "CONNECTED"


def test_a_certificate_of_no_user_or_beside_a_wrong_password_is_no_login(warren, certificates):
    start(warren, certificates)
    for context in [
        certificates.context(certificates.issue("nobody")),
        certificates.context(certificates.issue("nameless", "/O=Acme")),
    ]:
        with pytest.raises(ProbableAuthenticationError):
            connect_amqp(warren, context)
        assert mqtt_answer(warren, context) == "Bad user name or password"
        assert stomp_answer(warren, context) == "ERROR"
    guest = certificates.context("client-guest")
    assert mqtt_answer(warren, guest, login=("guest", "wrong")) == "Bad user name or password"
    assert stomp_answer(warren, guest, login="guest", passcode="wrong") == "ERROR"


@pytest.mark.parametrize(
    "lines",
    [
        "ssl_options.verify = verify_none",
        "auth_mechanisms.4 = PLAIN\nmqtt.ssl_cert_login = false\nstomp.ssl_cert_login = false",
    ],
    ids=["unverified", "turned off"],
)
def test_a_certificate_is_no_login_unless_verified_and_turned_on(warren, certificates, lines):
    start(warren, certificates, lines)
    context = certificates.context("client-guest")
    with pytest.raises(AuthenticationError):
        connect_amqp(warren, context)
    assert mqtt_answer(warren, context) == "Bad user name or password"
    assert stomp_answer(warren, context) == "ERROR"


def test_a_mechanism_that_is_not_listed_is_neither_offered_nor_accepted(warren):
    warren.configure("auth_mechanisms.1 = AMQPLAIN\nauth_mechanisms.2 = EXTERNAL").start()
    with dial(warren.addresses.amqp) as sock:
        sock.sendall(b"AMQP\0\0\x09\x01")
        assert b"\0\0\0\x08AMQPLAIN\0" in sock.recv(4096)
        start_ok = b"\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US"
        sock.sendall(b"\x01\0\0" + len(start_ok).to_bytes(4, "big") + start_ok + b"\xce")
        assert b"unknown authentication mechanism 'PLAIN'" in sock.recv(4096)


def test_an_mqtt_client_id_must_be_the_certificates(warren, certificates):
    lines = "mqtt.ssl_cert_client_id_from = subject_alternative_name"
    start(warren, certificates, f"{lines}\nmqtt.ssl_cert_login_san_index = 1")
    context = certificates.context(certificates.issue("guest", extensions=NAMES))
    assert mqtt_answer(warren, context, "b.example") == "Success"
    assert mqtt_answer(warren, context, "a.example") == "Client identifier not valid"


@pytest.mark.parametrize("extensions", [CLIENT, None], ids=["version 3", "version 1"])
@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_refused_certificate_gets_an_alert_and_its_reason_is_logged(
    warren, certificates, tmp_path, extensions, newest
):
    def answer(name):
        return stomp_answer(warren, certificates.context(name, newest))

    for name in ("guest", "revoked"):
        certificates.issue(name, extensions=extensions)
    text = run(["openssl", "x509", "-text", "-in", certificates["guest.pem"]]).stdout
    if not extensions and "Version: 1" not in text:
        pytest.skip("this OpenSSL makes no certificates of version 1")
    certificates.issue("expired", extensions=extensions, options=LONG_AGO)
    # Another CA, of the very same name.
    other = Certificates(tmp_path / "other")
    for file in (f"{other.issue('stranger', extensions=extensions)}.pem", "stranger.key"):
        (other.directory / file).rename(certificates[file])
    certificates.revoke("revoked")
    certificates.publish_list()
    start(warren, certificates, revocation(certificates, "true"))

    assert answer("guest") == "CONNECTED"
    assert answer("expired").endswith("CERTIFICATE_EXPIRED")
    assert answer("revoked").endswith("CERTIFICATE_REVOKED")
    assert "ALERT" in answer("stranger")
    assert "ALERT" in answer(None)
    for reason in ("CN=expired: it has expired", "CN=revoked: it is revoked", "CN=stranger: "):
        assert f"refused the certificate of {reason}" in warren.log()
    eventually(lambda: "peer sent no certificates" in warren.log(), "the last reason")


def test_a_servers_certificate_is_not_a_clients(warren, certificates):
    start(warren, certificates)
    assert "ALERT" in stomp_answer(warren, certificates.context("server"))
    assert "it is not for clients" in warren.log()


def revocation(certificates, check):
    return f"""
        ssl_options.fail_if_no_peer_cert = true
        ssl_options.crl_check = {check}
        ssl_options.crl_sources.1 = dir
        ssl_options.crl_sources.1.path = {certificates["crl"]}"""


@pytest.mark.parametrize("check", ["peer", "best_effort"])
def test_revocation_lists_are_followed_without_a_restart(warren, certificates, check):
    def becomes(expected):
        eventually(lambda: expected in stomp_answer(warren, context), expected)

    context = certificates.context(certificates.issue("guest"))
    (certificates.directory / "crl").mkdir()
    start(warren, certificates, revocation(certificates, check))
    assert (stomp_answer(warren, context) == "CONNECTED") == (check == "best_effort")
    certificates.publish_list()
    becomes("CONNECTED")
    certificates.revoke("guest")
    certificates.publish_list()
    becomes("CERTIFICATE_REVOKED")


def test_an_expired_revocation_list_vouches_for_nobody(warren, certificates):
    certificates.publish_list("-crl_lastupdate", LONG_AGO[1], "-crl_nextupdate", LONG_AGO[3])
    start(warren, certificates, revocation(certificates, "peer"))
    for name in (certificates.issue("new"), certificates.issue("old", extensions=None)):
        assert "ALERT" in stomp_answer(warren, certificates.context(name))
        assert f"CN={name}: its issuer's revocation list has expired" in warren.log()
