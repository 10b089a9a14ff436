"""Debian's Java, Go, PHP and Ruby clients. Each has a program that prints what it saw."""

import subprocess

import pytest

from support import amqp
from support.process import REPOSITORY, clean_environment, run

PROGRAMS = REPOSITORY / "interop-tests/programs"
JARS = [f"/usr/share/java/{jar}.jar" for jar in ("amqp-client", "slf4j-api", "slf4j-nop")]


def build(command, **environment):
    subprocess.run(command, env=clean_environment(environment), check=True)


def java(output):
    path = ":".join([str(output), *JARS])
    build(["javac", "-encoding", "UTF-8", "-cp", path, "-d", output, PROGRAMS / "Client.java"])
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", path, "Client"]


def go(output):
    command = ["go", "build", "-o", output / "client", PROGRAMS / "client.go"]
    build(command, GO111MODULE="off", GOPATH="/usr/share/gocode")
    return [output / "client"]


def php(_):
    return ["php", PROGRAMS / "client.php"]


def ruby(_):
    return ["ruby", PROGRAMS / "client.rb"]


@pytest.fixture(scope="module", params=[java, go, php, ruby])
def command(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("program"))


@pytest.fixture
def play(command, broker, scratch):
    """Runs a scenario on the queue and exchange `scratch`, and returns the lines printed."""
    host, port = broker.amqp
    return lambda scenario: run([*command, host, str(port), scratch, scenario]).stdout.splitlines()


def test_confirmed_jobs_are_consumed_requeued_and_acknowledged(play, channel, scratch):
    assert play("work") == ["a new", "a again", "b new"]
    assert amqp.drain(channel, scratch) == []


def test_every_header_type_of_the_client_comes_back_intact(play):
    assert play("headers") == ["intact"]


def test_only_what_a_transaction_commits_takes_effect(play, channel, scratch):
    assert play("transactions") == ["done"]
    assert amqp.drain(channel, scratch) == []


def test_an_unroutable_mandatory_message_is_returned(play):
    assert play("returns") == ["312 NO_ROUTE lost"]


def test_the_client_can_read_the_history_of_a_dead_letter(play):
    assert play("dead-letters") == ["poison rejected 1"]


def test_a_channel_error_is_raised_and_the_connection_goes_on(play):
    assert play("errors") == ["406", "0 waiting"]
