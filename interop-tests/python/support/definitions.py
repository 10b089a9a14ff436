"""Definitions files, as RabbitMQ exports them."""

import base64
import hashlib
import json


def user(name, password, algorithm="sha256"):
    salt = b"\x90\x8d\xc6\x0a"
    digest = hashlib.new(algorithm, salt + password.encode()).digest()
    return {
        "name": name,
        "password_hash": base64.b64encode(salt + digest).decode(),
        "hashing_algorithm": f"rabbit_password_hashing_{algorithm}",
        "tags": [],
    }


def full_permissions(name, vhost):
    return {"user": name, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"}


def load_at_boot(warren, definitions):
    path = warren.config_file.with_name("definitions.json")
    path.write_text(json.dumps(definitions))
    return warren.configure(f"load_definitions = {path}")
