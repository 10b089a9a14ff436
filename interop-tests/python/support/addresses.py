"""Where a broker listens."""

import os
from typing import NamedTuple

Address = tuple[str, int]


class Addresses(NamedTuple):
    amqp: Address
    mqtt: Address | None
    stomp: Address | None
    web_stomp: Address | None
    web_mqtt: Address | None
    stream: Address | None
    # Only warren has it.
    web_amqp: Address | None = None


def parse_address(text):
    host, _, port = text.rpartition(":")
    return host.strip("[]"), int(port)


def from_environment():
    """The broker named by INTEROP_AMQP and its sisters, or None to start warren."""
    fields = [field for field in Addresses._fields if field not in Addresses._field_defaults]
    names = [f"INTEROP_{field.upper()}" for field in fields]
    missing = [name for name in names if not os.environ.get(name)]
    if missing == names:
        return None
    if missing:
        raise ValueError(f"to test another broker, also set {', '.join(missing)}")
    return Addresses(*(parse_address(os.environ[name]) for name in names))
