import os
import shlex
import uuid
from contextlib import ExitStack, suppress
from functools import partial

import pytest
from pika.exceptions import AMQPError

from support import addresses, amqp
from support.mqtt import MqttClient
from support.mqtt5 import Device
from support.process import BINARY, Warren, run
from support.raw_amqp import RawAmqp
from support.stomp import StompClient
from support.tls import Certificates
from support.topology import Topology
from support.transports import Tcp, WebSocket

OTHER_BROKER = addresses.from_environment()


def pytest_report_header():
    return f"broker: {OTHER_BROKER or BINARY}"


def pytest_sessionstart():
    if not OTHER_BROKER and not BINARY.is_file():
        raise pytest.UsageError(f"no {BINARY}: run `cargo build --release`, or set WARREN_BIN")


def pytest_runtest_setup(item):
    if OTHER_BROKER and item.get_closest_marker("warren_only"):
        pytest.skip("warren differs here on purpose")


def finish(node):
    if node.is_running():
        node.kill()
    # pytest shows this only beside a failure.
    print(node.log())
    assert "panicked at" not in node.log()


@pytest.fixture(scope="session")
def shared_warren(tmp_path_factory):
    node = Warren(tmp_path_factory.mktemp("shared"))
    try:
        yield node.start()
        assert node.stop() == 0
    finally:
        finish(node)


@pytest.fixture(scope="session")
def broker(request):
    """The addresses of the broker that most tests share."""
    return OTHER_BROKER or request.getfixturevalue("shared_warren").addresses


@pytest.fixture(scope="session")
def ctl(request):
    """Runs `warren ctl` on the shared broker, or INTEROP_CTL on another."""
    if not OTHER_BROKER:
        return request.getfixturevalue("shared_warren").ctl
    command = shlex.split(os.environ.get("INTEROP_CTL", ""))
    if not command:
        pytest.skip("needs INTEROP_CTL")
    return lambda *arguments, status=0: run([*command, *arguments], status=status)


@pytest.fixture
def tenant(ctl, name):
    """The name of a new vhost, and of its user, whose password it is too."""
    ctl("add_vhost", name)
    ctl("add_user", name, name)
    ctl("set_permissions", "-p", name, name, ".*", ".*", ".*")
    yield name
    if OTHER_BROKER:
        ctl("delete_vhost", name)
        ctl("delete_user", name)


@pytest.fixture
def new_warren(tmp_path):
    """Makes brokers for this test alone, not yet started."""
    if OTHER_BROKER:
        pytest.skip("needs control of the broker's process")
    with ExitStack() as stack:

        def make(name):
            node = Warren(tmp_path / name)
            stack.callback(finish, node)
            return node

        yield make


@pytest.fixture
def warren(new_warren):
    return new_warren("node")


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path / "certificates")


@pytest.fixture(params=["stop", "kill"])
def restart(request, warren):
    """Starts `warren`. A test that uses it runs with a clean stop, and with a kill."""
    warren.start()

    def end_and_start():
        getattr(warren, request.param)()
        warren.start()

    return end_and_start


@pytest.fixture
def name():
    """A name that no other test, and no earlier run, has used."""
    return f"interop-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def connect(broker):
    connections = []

    def open_connection(**options):
        connections.append(amqp.connect(broker, **options))
        return connections[-1]

    yield open_connection
    for connection in connections:
        with suppress(AMQPError):
            connection.close()


@pytest.fixture
def connection(connect):
    return connect()


@pytest.fixture
def channel(connection):
    return amqp.confirming_channel(connection)


@pytest.fixture
def queue(channel):
    """An empty queue that goes away with `connection`."""
    return amqp.private_queue(channel)


@pytest.fixture
def scratch(broker, name):
    """A name whose queue and exchange are deleted after the test."""
    yield name
    with amqp.connect(broker) as connection:
        channel = connection.channel()
        channel.queue_delete(name)
        channel.exchange_delete(name)


@pytest.fixture
def new(broker, name):
    """Declares durable queues and exchanges, whose names start with `name`, for this test."""
    with amqp.connect(broker) as connection:
        topology = Topology(connection, name)
        yield topology
        topology.delete()


@pytest.fixture(params=["classic", "quorum"])
def queue_type(request):
    return request.param


@pytest.fixture
def new_queue(new, queue_type):
    """Like `new.queue`. A test that uses it runs on both types of queue."""
    return partial(new.queue, queue_type=queue_type)


@pytest.fixture
def raw_amqp(broker):
    with RawAmqp(broker) as client:
        yield client


@pytest.fixture
def mqtt(broker):
    """Makes MQTT clients, and afterwards ends the sessions that they left."""
    clients, sessions = [], set()

    def open_client(client_id=None, clean=True, **options):
        clients.append(MqttClient(broker, client_id, clean, **options))
        if not clean:
            sessions.add(client_id)
        return clients[-1]

    yield open_client
    for client in clients:
        client.close()
    for client_id in sessions:
        MqttClient(broker, client_id).close()


@pytest.fixture
def device(broker):
    """Makes connected MQTT 5 clients that work packet by packet."""
    with ExitStack() as stack:

        def open_device(client_id=None, **options):
            client = stack.enter_context(Device(broker))
            assert client.connect(client_id, **options) == 0
            return client

        yield open_device


@pytest.fixture(params=[Tcp, WebSocket], ids=["tcp", "websocket"])
def transport(request):
    return request.param


@pytest.fixture
def stomp(broker, transport):
    """Makes STOMP clients. A test that uses it runs over both transports."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(StompClient(transport(broker))).connect()
