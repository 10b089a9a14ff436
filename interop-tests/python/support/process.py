"""A warren process on loopback, with free ports and a data directory of its own."""

import os
import re
import select
import signal
import subprocess
from pathlib import Path

from support.addresses import Addresses, parse_address
from support.waiting import PATIENCE_SECONDS

REPOSITORY = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("WARREN_BIN") or REPOSITORY / "target/release/warren").resolve()

LOOPBACK_LISTENERS = """\
listeners.tcp.1 = 127.0.0.1:0
mqtt.listeners.tcp.1 = 127.0.0.1:0
stomp.listeners.tcp.1 = 127.0.0.1:0
stream.listeners.tcp.1 = 127.0.0.1:0
web_stomp.tcp.ip = 127.0.0.1
web_stomp.tcp.port = 0
web_amqp.tcp.ip = 127.0.0.1
web_amqp.tcp.port = 0
web_mqtt.tcp.ip = 127.0.0.1
web_mqtt.tcp.port = 0
"""


def clean_environment(extra):
    """Ours, less whatever would point warren at the developer's own broker."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("RABBITMQ_", "WARREN_"))}
    return kept | {name: str(value) for name, value in extra.items()}


class Warren:
    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.data_dir = directory / "data"
        self.config_file = directory / "rabbitmq.conf"
        self.log_file = directory / "stderr.log"
        self.arguments = ["--config", self.config_file, "--data-dir", self.data_dir]
        self.environment = {}
        # A command that ends by becoming warren, so that the process id is the broker's.
        self.wrapper = []
        self.process = None
        self.listeners = {}
        self.configure("")

    def configure(self, lines):
        self.config_file.write_text(LOOPBACK_LISTENERS + lines + "\n")
        return self

    def start(self):
        assert self._boot(), f"warren exited with {self.process.returncode}:\n{self.log()}"
        return self

    def refused_boot(self):
        """What a broker that must not start says."""
        assert not self._boot(), "warren started"
        assert self.process.returncode > 0, self.log()
        return self.log()

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        return self._signal(signal.SIGTERM)

    def kill(self):
        return self._signal(signal.SIGKILL)

    def restart(self):
        assert self.stop() == 0, self.log()
        return self.start()

    def ctl(self, *arguments, status=0):
        command = [BINARY, "ctl", "--data-dir", self.data_dir, *arguments]
        return run(command, status=status)

    def depths(self):
        """The number of messages in each queue, by name."""
        rows = self.ctl("list_queues", "--silent", "name", "messages").stdout.splitlines()
        return {name: int(count) for name, count in (row.split("\t") for row in rows)}

    def drops(self):
        """The number of dropped messages, for each reason that has any."""
        section = self.ctl("status").stdout.split("Dropped messages\n\n")[1].split("\n\n")[0]
        return {reason: int(count) for reason, count in re.findall(r"(\w+): ([1-9]\d*)", section)}

    def log(self):
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def peak_memory_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024

    @property
    def addresses(self):
        names = ("amqp", "mqtt", "stomp", "http/web-stomp", "http/web-mqtt", "stream")
        return Addresses(*map(self.listeners.get, (*names, "http/web-amqp")))

    def _boot(self):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, BINARY, "serve", *self.arguments],
                env=clean_environment(self.environment),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        self.listeners = {}
        while line := self._read_line():
            if line == "warren is ready\n":
                return True
            if listener := re.fullmatch(r"Listening for (\S+) on (\S+)\n", line):
                self.listeners[listener[1]] = parse_address(listener[2])
        self._reap()
        return False

    def _read_line(self):
        ready, _, _ = select.select([self.process.stdout], [], [], 2 * PATIENCE_SECONDS)
        assert ready, f"warren neither started nor exited:\n{self.log()}"
        return self.process.stdout.readline().decode()

    def _signal(self, number):
        self.process.send_signal(number)
        return self._reap()

    def _reap(self):
        status = self.process.wait(PATIENCE_SECONDS)
        self.process.stdout.close()
        return status


def run(command, status=0, environment=None):
    result = subprocess.run(
        command,
        env=clean_environment(environment or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert result.returncode == status, result
    return result
