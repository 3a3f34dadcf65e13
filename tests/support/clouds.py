"""The clouds' side of a request, written from their specifications: frames, signatures and tokens."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from tests.support.model_server import Raw


def frame(payload, **headers):
    """One message of AWS's event stream. Its headers are strings, and their names begin with a colon."""
    block = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        block += struct.pack("!B", len(name)) + name + struct.pack("!BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(block) + len(body), len(block))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + block + body
    return message + struct.pack("!I", zlib.crc32(message))


def frames(events):
    """Server-sent events of the Messages format, as Bedrock frames them."""
    data = re.findall(rb"^data: (.*)$", b"".join(events), re.MULTILINE)
    chunks = ({"bytes": base64.b64encode(each).decode(), "p": "abcdef"} for each in data)
    return b"".join(frame(chunk, event_type="chunk", message_type="event") for chunk in chunks)


def event_stream(body):
    return Raw(200, body, {"Content-Type": "application/vnd.amazon.eventstream"})


def signer_of(server, index, secrets):
    """The access key, region and service that signed a request. It fails unless the signature is right."""
    headers, path, body = server.headers[index], server.paths[index], server.bodies[index]
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    access_key, scope, signed, signature = re.fullmatch(pattern, headers["Authorization"]).groups()
    names = signed.split(";")
    assert {"host", *(name.lower() for name in headers if name.lower().startswith("x-amz"))} <= set(names)
    listed = "".join(f"{name}:{headers[name]}\n" for name in names)
    canonical = "\n".join(["POST", quote(path), "", listed, signed, hashlib.sha256(body).hexdigest()])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{secrets[access_key]}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{headers['X-Amz-Date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return access_key, *scope.split("/")[1:3]


class Tokens(dict):
    """The `pages` of a token service. Every path gives the next token, in the terms of all three clouds."""

    def __init__(self):
        self.seconds, self.issued, self.secrets = 7200, 0, {}

    def __contains__(self, path):
        return True

    def get(self, path):
        self.issued += 1
        ends = datetime.now(UTC) + timedelta(seconds=self.seconds)
        token, access_key = f"issued-number-{self.issued}", f"ACCESS{self.issued:06}"
        self.secrets[access_key] = f"signing-number-{self.issued}"
        aws = {"AccessKeyId": access_key, "SecretAccessKey": self.secrets[access_key], "Token": token}
        oauth = {"access_token": token, "expires_in": self.seconds, "expires_on": int(ends.timestamp())}
        return {**aws, "Expiration": ends.isoformat(), **oauth, "token_type": "Bearer"}
