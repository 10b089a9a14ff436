"""Starting and stopping: configuration, environment and the data directory."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from pika import spec
from pika.exceptions import AMQPConnectionError

from support import amqp
from support.process import LOOPBACK_LISTENERS
from support.raw_amqp import RawAmqp
from support.raw_mqtt import RawMqtt
from support.stomp import StompClient
from support.transports import WebSocket

IN_A_PRIVATE_NETWORK = [
    *("unshare", "--map-root-user", "--net"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
NEXT_LINE = LOOPBACK_LISTENERS.count("\n") + 1


@pytest.fixture
def isolated(warren):
    """For a broker that may take its default listener, which is on every interface."""
    if not shutil.which("unshare") or subprocess.run([*IN_A_PRIVATE_NETWORK, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    warren.wrapper = IN_A_PRIVATE_NETWORK


def test_with_no_config_it_takes_rabbitmqs_ports_and_opens_only_amqp(warren, isolated):
    if Path("/etc/rabbitmq").exists():
        pytest.skip("this machine has a RabbitMQ configuration, which warren would read")
    warren.arguments = ["--data-dir", warren.data_dir]
    amqp_address, *others = warren.start().addresses
    assert amqp_address in [("::", 5672), ("0.0.0.0", 5672)]
    assert [port for _, port in others] == [1883, 61613, 15674, 15675, 5552, 15678]
    assert {host for host, _ in others} <= {"127.0.0.1", "::1"}
    warren.ctl("status")


def test_it_prints_where_each_protocol_listens(warren):
    listeners = warren.start().listeners
    web = {"http/web-amqp", "http/web-mqtt", "http/web-stomp"}
    assert set(listeners) == {"amqp", "mqtt", "stomp", "stream", *web}
    assert all(host == "127.0.0.1" and port != 0 for host, port in listeners.values())


@pytest.mark.parametrize(
    "key, value",
    [("listeners.tcp.2", "127.0.0.1:port"), ("warren.sync_before_confirm", "maybe")],
)
def test_a_bad_value_stops_the_boot_and_names_the_key_and_line(warren, key, value):
    said = warren.configure(f"# A comment counts as a line.\n{key} = {value}").refused_boot()
    assert key in said
    assert re.search(rf"(line |conf:){NEXT_LINE + 1}\b", said)


def test_a_config_file_that_is_named_but_missing_stops_the_boot(warren, isolated):
    warren.config_file.unlink()
    assert str(warren.config_file) in warren.refused_boot()


def test_a_port_in_use_stops_the_boot_and_is_named(warren):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in warren.configure(f"listeners.tcp.2 = {address}").refused_boot()


def test_the_environment_can_name_the_config_file_and_data_directory(warren, isolated):
    warren.arguments = []
    warren.environment = {
        "RABBITMQ_CONFIG_FILE": warren.config_file,
        "WARREN_DATA_DIR": warren.data_dir,
    }
    assert warren.start().addresses.amqp[0] == "127.0.0.1"
    warren.ctl("status")


def test_the_environment_can_name_the_node(warren):
    warren.environment = {"RABBITMQ_NODENAME": "burrow@localhost"}
    assert "burrow@localhost" in warren.start().ctl("status").stdout


def test_the_environment_can_replace_the_default_user_and_vhost(warren):
    warren.environment = {
        "RABBITMQ_DEFAULT_USER": "app",
        "RABBITMQ_DEFAULT_PASS": "secret",
        "RABBITMQ_DEFAULT_VHOST": "shop",
    }
    with amqp.connect(warren.start().addresses, "app", "secret", "shop") as connection:
        amqp.private_queue(connection.channel())
    with pytest.raises(AMQPConnectionError, match="ACCESS_REFUSED"):
        amqp.connect(warren.addresses, vhost="shop")


def open_files_limits(warren):
    limits = Path(f"/proc/{warren.process.pid}/limits").read_text()
    return re.search(r"Max open files +(\d+) +(\d+)", limits).groups()


def test_it_raises_its_descriptor_limit_to_the_hard_limit(warren):
    warren.wrapper = ["prlimit", "--nofile=256:1000"]
    assert open_files_limits(warren.start()) == ("1000", "1000")


def test_the_environment_can_set_the_descriptor_limit(warren):
    warren.wrapper = ["prlimit", "--nofile=256:1000"]
    warren.environment = {"RABBITMQ_MAX_OPEN_FILES": 700}
    assert open_files_limits(warren.start())[0] == "700"


@pytest.mark.parametrize(
    "plugins, listeners",
    [
        ("[].", {"amqp"}),
        ("[rabbitmq_mqtt].", {"amqp", "mqtt"}),
        ("[rabbitmq_web_stomp].", {"amqp", "stomp", "http/web-stomp"}),
    ],
    ids=["none", "one", "one and its dependency"],
)
def test_an_enabled_plugins_file_is_followed_exactly(warren, tmp_path, plugins, listeners):
    file = tmp_path / "enabled_plugins"
    file.write_text(plugins + "\n")
    warren.environment = {"RABBITMQ_ENABLED_PLUGINS_FILE": file}
    assert set(warren.start().listeners) == listeners


def test_a_second_broker_on_one_directory_is_refused_and_the_first_goes_on(warren, new_warren):
    warren.start()
    second = new_warren("second")
    second.arguments = ["--config", second.config_file, "--data-dir", warren.data_dir]
    assert str(warren.data_dir) in second.refused_boot()
    warren.ctl("status")
    amqp.connect(warren.addresses).close()


@pytest.mark.parametrize("node_directory", ["", "rabbit@host", "mnesia/rabbit@host"])
def test_a_directory_with_rabbitmqs_data_is_refused_and_left_alone(warren, node_directory):
    node = warren.data_dir / node_directory
    for directory in ("msg_stores/vhosts", "quorum/rabbit@host", "coordination/rabbit@host"):
        (node / directory).mkdir(parents=True)
    (node / "node-type.txt").write_text("disc.\n")
    before = set(warren.data_dir.rglob("*"))
    assert "RabbitMQ" in warren.refused_boot()
    assert set(warren.data_dir.rglob("*")) == before


def test_sigterm_tells_amqp_clients_why_and_exits_with_0(warren):
    broker = warren.start().addresses
    with (
        RawAmqp(broker) as service,
        RawMqtt(broker) as device,
        StompClient(WebSocket(broker)) as page,
    ):
        service.open()
        device.connect()
        page.connect()
        # None of them answers, and that must not hold the broker up.
        assert warren.stop() == 0
        close = service.expect(spec.Connection.Close)
    assert (close.reply_code, close.reply_text) == (
        320,
        "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'",
    )
