"""`warren ctl`, with rabbitmqctl's output and exit codes."""

import stat

import pytest

from support import amqp
from support.process import BINARY, run

USAGE, NO_USER, UNAVAILABLE, SOFTWARE = 64, 67, 69, 70


def test_the_admin_socket_is_for_its_owner_only(warren):
    mode = (warren.start().data_dir / "admin.sock").stat().st_mode
    assert stat.S_ISSOCK(mode)
    assert mode & (stat.S_IRWXG | stat.S_IRWXO) == 0


def test_status_finds_the_node_through_the_environment(warren):
    warren.start()
    result = run([BINARY, "ctl", "status"], environment={"WARREN_DATA_DIR": warren.data_dir})
    assert result.stdout.startswith("Status of node ")
    assert str(warren.addresses.amqp[1]) in result.stdout


def test_a_node_that_is_not_running_is_unavailable(warren):
    warren.start().kill()
    assert warren.ctl("list_queues", status=UNAVAILABLE).stderr


def test_an_unknown_verb_or_a_missing_argument_is_a_usage_error(warren):
    warren.start()
    warren.ctl("frobnicate", status=USAGE)
    warren.ctl("set_permissions", "guest", ".*", status=USAGE)


def test_a_new_user_works_in_a_new_vhost(warren):
    warren.start()
    assert warren.ctl("add_vhost", "shop").stdout == 'Adding vhost "shop" ...\n'
    assert warren.ctl("add_user", "app", "secret").stdout.startswith('Adding user "app" ...\n')
    granted = warren.ctl("set_permissions", "-p", "shop", "app", ".*", ".*", ".*")
    assert granted.stdout == 'Setting permissions for user "app" in vhost "shop" ...\n'
    with amqp.connect(warren.addresses, "app", "secret", "shop") as connection:
        connection.channel().queue_declare("orders", durable=True)
    assert warren.ctl("list_queues", "--silent", "-p", "shop").stdout == "orders\t0\n"
    assert warren.ctl("list_queues", "--silent").stdout == ""


def test_a_vhost_can_be_added_twice_but_a_user_cannot(warren):
    assert warren.start().ctl("add_vhost", "-q", "/").stdout == ""
    refusal = warren.ctl("add_user", "guest", "other", status=SOFTWARE)
    assert 'User "guest" already exists' in refusal.stderr


@pytest.mark.parametrize(
    "vhost, user, status", [("/", "nobody", NO_USER), ("nowhere", "guest", UNAVAILABLE)]
)
def test_permissions_need_a_user_and_a_vhost_that_exist(warren, vhost, user, status):
    warren.start().ctl("set_permissions", "-p", vhost, user, "", "", "", status=status)


def test_list_queues_prints_a_banner_a_header_and_the_chosen_columns(warren):
    with amqp.connect(warren.start().addresses) as connection:
        channel = amqp.confirming_channel(connection)
        channel.queue_declare("jobs", durable=True)
        amqp.fill(channel, "jobs", b"1", b"2", b"3")
        channel.basic_qos(prefetch_count=1)
        amqp.Consumer(channel, "jobs").next()

        table = "name\tmessages\njobs\t3\n"
        assert warren.ctl("list_queues").stdout.endswith(f"Listing queues for vhost / ...\n{table}")
        assert warren.ctl("-q", "list_queues").stdout == table
        columns = ["name", "durable", "messages_ready", "messages_unacknowledged", "consumers"]
        assert warren.ctl("list_queues", "--silent", *columns).stdout == "jobs\ttrue\t2\t1\t1\n"
