"""Limits on a vhost, a user and the node."""

import re
from contextlib import suppress
from functools import partial

import pytest
from pika.exceptions import AMQPConnectionError, ConnectionClosedByBroker

from support import amqp
from support.amqp import Consumer, channel_to, closes_connection, fails_precondition
from support.topology import declare
from support.waiting import eventually


@pytest.fixture
def enter(connect, tenant):
    return partial(connect, user=tenant, password=tenant, vhost=tenant)


def admitted(enter):
    with suppress(AMQPConnectionError):
        return enter()


def refuses_connection(text):
    # pika escapes the quotes of a refusal that comes during the handshake.
    return pytest.raises(AMQPConnectionError, match=re.escape(text).replace("'", r"\\?'"))


def test_a_vhost_admits_so_many_connections_at_a_time(ctl, enter, tenant):
    ctl("set_vhost_limits", "-p", tenant, '{"max-connections":1}')
    with (
        enter(),
        refuses_connection(
            f"NOT_ALLOWED - access to vhost '{tenant}' refused for user '{tenant}': "
            "connection limit (1) is reached"
        ),
    ):
        enter()
    eventually(lambda: admitted(enter), "room for a connection")


def test_a_vhost_holds_so_many_queues(ctl, enter, tenant):
    ctl("set_vhost_limits", "-p", tenant, '{"max-queues":1,"max-connections":-1}')
    channel = enter().channel
    declare(channel(), "first")
    declare(channel(), "first")
    with fails_precondition(
        f"cannot declare queue 'second': queue limit in vhost '{tenant}' (1) is reached"
    ):
        declare(channel(), "second")
    channel().queue_delete("first")
    declare(channel(), "second")
    ctl("clear_vhost_limits", "-p", tenant)
    declare(channel(), "third")


def test_a_user_has_so_many_connections_and_keeps_those_already_open(ctl, enter, tenant):
    earlier = enter()
    ctl("set_user_limits", tenant, '{"max-connections":0}')
    with refuses_connection(
        f"NOT_ALLOWED - connection refused for user '{tenant}': "
        "user connection limit (0) is reached"
    ):
        enter()
    assert earlier.channel().is_open
    ctl("clear_user_limits", tenant, "max-connections")
    assert enter().is_open


def test_a_user_has_so_many_channels_over_all_connections(ctl, enter, tenant):
    ctl("set_user_limits", tenant, '{"max-channels":1}')
    enter().channel()
    with pytest.raises(ConnectionClosedByBroker, match=r"530.*allowed user limit of \(1\)"):
        enter().channel()


def test_setting_limits_replaces_a_vhosts_but_adds_to_a_users(warren, restart):
    for definition in ('{"max-connections":5}', '{"max-queues":6}'):
        warren.ctl("set_vhost_limits", definition)
    for definition in ('{"max-connections":5}', '{"max-channels":6}'):
        warren.ctl("set_user_limits", "guest", definition)
    restart()
    assert warren.ctl("list_vhost_limits", "-q").stdout == '{"max-queues":6}\n'
    assert warren.ctl("list_user_limits", "-q", "--global").stdout == (
        'user\tlimits\nguest\t{"max-channels":6,"max-connections":5}\n'
    )


@pytest.mark.parametrize(
    "definition, complaint",
    [('{"max-queues":"1"}', "max-queues should be a number"), ('{"colour":1}', "colour")],
)
def test_a_wrong_limit_is_refused(ctl, definition, complaint):
    assert complaint in ctl("set_vhost_limits", definition, status=69).stderr


def test_the_node_has_limits_of_its_own(warren):
    limits = "cluster_queue_limit = 1\nconsumer_max_per_channel = 1\nchannel_max_per_node = 3"
    warren.configure(limits).start()
    with channel_to(warren) as channel:
        declare(channel, "first")
        with fails_precondition(
            "cannot declare queue 'second': queue limit in cluster (1) is reached"
        ):
            declare(channel, "second")
    channel = amqp.connect(warren.addresses).channel()
    Consumer(channel, "first")
    with closes_connection(530, "NOT_ALLOWED - reached maximum (1) of consumers per channel"):
        Consumer(channel, "first")
    connection = amqp.connect(warren.addresses)
    with pytest.raises(ConnectionClosedByBroker, match=r"530.*maximum allowed limit of \(3\)"):
        for _ in range(4):
            connection.channel()


def test_a_new_vhost_gets_the_configured_defaults(warren):
    warren.configure(
        "default_limits.vhosts.1.pattern = ^shop\n"
        "default_limits.vhosts.1.max_queues = 7\n"
        "default_policies.operator.short.vhost_pattern = ^shop\n"
        "default_policies.operator.short.max_length = 8"
    )
    warren.start().ctl("add_vhost", "shop")
    assert warren.ctl("list_vhost_limits", "-q", "-p", "shop").stdout == '{"max-queues":7}\n'
    assert '{"max-length":8}' in warren.ctl("list_operator_policies", "-p", "shop").stdout
