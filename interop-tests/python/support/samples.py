"""Content that several tests send."""

from datetime import datetime, timezone
from decimal import Decimal

import pika

EVERY_BYTE = bytes(range(256))

EVERY_PROPERTY = pika.BasicProperties(
    content_type="application/json",
    content_encoding="identity",
    delivery_mode=2,
    priority=5,
    correlation_id="correlation",
    reply_to="replies",
    expiration="3600000",
    message_id="message",
    timestamp=1_700_000_000,
    type="reading",
    user_id="guest",
    app_id="interop",
    headers={
        "text": "é☃",
        "empty": "",
        "bytes": EVERY_BYTE,
        "yes": True,
        "negative": -7,
        "long": 2**40,
        "decimal": Decimal("3.14"),
        "time": datetime(2024, 1, 2, 3, 4, 5, tzinfo=timezone.utc),
        "void": None,
        "array": [1, "two", [False]],
        "table": {"inner": {"deep": 1}},
        "x-custom": "kept",
    },
)
