"""A proxy and a private CA, both on loopback. The proxy is the only way to reach `model.test`."""

import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
import time
import warnings
from base64 import b64encode
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from codeagent_jupyter.core.errors import ProviderError, SettingsError
from codeagent_jupyter.core.messages import UserMessage
from codeagent_jupyter.providers import sockets
from codeagent_jupyter.system.loop import next_tick
from codeagent_jupyter.system.network import proxy_for
from tests.support.model_server import ModelServer, Raw, says
from tests.support.wire import KEY, Client, anthropic_reply, text_block


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.seen.append(f"{self.path}\n{self.headers}")
        if self.server.refuses:
            self.send_error(407)
            return
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream:
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: upstream, upstream: self.connection}
            try:
                while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                    peers[ready].sendall(data)
            except ConnectionError:
                pass

    def log_message(self, *_):
        pass


@pytest.fixture
def secure(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("model.test", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ModelServer(context) as server:
        server.ca = str(tmp_path / "ca.pem")
        yield server


@pytest.fixture
def proxy(secure, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        server.seen, server.upstream, server.refuses = [], secure.port, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:hunter2@127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "reply", "variable"),
    [
        ("vllm:m", says("Hi"), "SSL_CERT_FILE"),
        ("anthropic:m", anthropic_reply(text_block("Hi")), "REQUESTS_CA_BUNDLE"),
    ],
)
def test_a_proxy_and_a_private_ca_work_with_verification_on(
    model, reply, variable, home, secure, proxy, monkeypatch
):
    secure.script(reply)
    talk = Client(home, secure, model, base_url="https://model.test/v1")
    with pytest.raises(ProviderError, match=r"cannot be verified.*SSL_CERT_FILE"):
        talk.ask()
    monkeypatch.setenv(variable, secure.ca)
    talk.connect()
    assert talk.ask().message.text == "Hi"
    assert proxy.seen and all(seen.startswith("model.test:443") and KEY not in seen for seen in proxy.seen)
    assert "Proxy-Authorization" not in secure.headers[0]
    with pytest.raises(ProviderError, match="cannot be verified: Hostname mismatch"):
        Client(home, secure, model, base_url="https://another.test/v1").ask()


def test_loopback_bypasses_the_proxy(home, secure, proxy, remote, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    for server in (secure, remote):
        server.script(says("Hi"))
        assert Client(home, server).ask().message.text == "Hi"
    assert not proxy.seen


def test_a_proxy_that_refuses_is_named_without_its_password(home, secure, proxy):
    proxy.refuses = True
    with pytest.raises(ProviderError, match=r"refused by the proxy: 407.*HTTPS_PROXY") as raised:
        Client(home, secure, "vllm:m", base_url="https://model.test/v1").ask()
    assert "hunter2" not in str(raised.value)


def test_a_ca_that_is_set_but_wrong_is_not_advised_again(home, secure, monkeypatch):
    trustme.CA().cert_pem.write_to_path(secure.ca)
    monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    with pytest.raises(ProviderError, match="No CA in SSL_CERT_FILE vouches"):
        Client(home, secure).ask()


def test_an_older_company_ca_is_trusted_under_the_defaults_of_python_3_13(home, secure, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Old CA")
    dates = datetime(2015, 1, 1), datetime(2115, 1, 1)
    root = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    authority = trustme.CA.from_pem(root.public_bytes(Encoding.PEM), private)
    authority.cert_pem.write_to_path(secure.ca)
    served, usual = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context
    authority.issue_cert("127.0.0.1").configure_cert(served)

    def strict(*args, **kwargs):
        context = usual(*args, **kwargs)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    with ModelServer(served) as server:
        with pytest.raises(httpx2.ConnectError, match="not marked critical"):
            httpx2.get(server.url)
        server.script(says("Hi"))
        assert Client(home, server).ask().message.text == "Hi"


def test_a_missing_ca_file_is_named(home, secure, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", secure.ca + ".gone")
    with pytest.raises(SettingsError, match="REQUESTS_CA_BUNDLE cannot be loaded"):
        Client(home, secure)


def test_a_steady_stream_over_tls_is_read_on_a_clock(home, secure, monkeypatch):
    class Pause(threading.Event):
        def wait(self, _):
            super().wait(0.002)

    monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    ticks, words = [], [f"{n} " for n in range(150)]
    monkeypatch.setattr(sockets, "next_tick", lambda now: ticks.append(next_tick(now)) or ticks[-1])
    secure.script(says(*(step for word in words for step in (word, Pause()))))
    assert Client(home, secure).ask().message.text == "".join(words)
    assert 0 < len(ticks) == len(set(ticks))


@pytest.mark.parametrize(("bypassed", "advice"), [("model.test", "your network"), ("", "HTTPS_PROXY")])
def test_a_proxy_is_blamed_only_if_it_was_used(bypassed, advice, home, secure, proxy, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", bypassed)
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(ProviderError, match=advice):
        Client(home, secure, "vllm:m", base_url="https://model.test/v1").ask()


def test_no_proxy_names_the_hosts_that_bypass_it(proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".inside.test,other.test:8443")
    hosts = ("a.inside.test", "other.test:8443", "other.test", "outside.test")
    assert [bool(proxy_for(f"https://{host}")) for host in hosts] == [False, False, True, True]


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        ("10.0.0.0/8", "10.1.2.3:8000", "11.1.2.3"),
        ("fd00::1", "[fd00::1]:8000", "[fd00::2]"),
        ("fd00::/8", "[fd00::1]", "10.1.2.3"),
        ("*.Corp.test", "a.corp.test:8000", "notcorp.test"),
        ("https://a.test:8000", "a.test:8000", "a.test"),
    ],
)
def test_no_proxy_takes_networks_wildcards_and_urls(entry, inside, outside, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", f"localhost, {entry},")
    assert not proxy_for(f"https://{inside}") and proxy_for(f"https://{outside}")
    monkeypatch.setenv("NO_PROXY", f"{entry}, *")
    assert not proxy_for(f"https://{outside}")


def test_any_password_reaches_the_proxy_alone(home, secure, proxy, remote, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:密[é]%40@127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("HTTP_PROXY", f"http://me:密[é]%40@127.0.0.1:{remote.port}")
    for server, scheme in ((secure, "https"), (remote, "http")):
        server.script(says("Hi"))
        assert Client(home, server, "vllm:m", base_url=f"{scheme}://model.test/v1").ask().message.text == "Hi"
    login = "Basic " + b64encode("me:密[é]@".encode()).decode()
    assert login in proxy.seen[-1] and remote.headers[0]["Proxy-Authorization"] == login
    assert login not in str(secure.headers[0])


def test_a_proxy_that_speaks_tls_serves_a_plain_endpoint(home, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    monkeypatch.setenv("HTTP_PROXY", f"https://127.0.0.1:{secure.port}")
    secure.script(says("Hi"))
    assert Client(home, secure, "vllm:m", base_url="http://model.test/v1").ask().message.text == "Hi"


def test_a_gateway_that_sends_both_a_length_and_chunks_is_understood(client, remote):
    body = json.dumps({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}).encode()
    headers = {"Content-Length": "5", "Transfer-Encoding": "chunked"}
    remote.script(*[Raw(200, b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body), headers)] * 3)
    talk = client()
    assert [talk.ask().message.text, talk.ask().message.text] == ["Hi", "Hi"]


def test_a_large_request_is_sent_whole_where_warnings_are_errors(client, remote):
    remote.script(says("Hi"))
    talk, text = client(), "x" * 1_100_000
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="aiohttp")
        talk.ask(UserMessage(text))
    assert remote.requests[0]["messages"][-1]["content"] == text


@pytest.mark.parametrize("url", ["ftp://127.0.0.1:1", "http://127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_named(url, home, secure, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(SettingsError, match="The proxy in HTTPS_PROXY or ALL_PROXY cannot be used"):
        Client(home, secure, "vllm:m", base_url="https://model.test/v1")


class Chunked(BaseHTTPRequestHandler):
    """As real servers send a stream: in HTTP chunks, on a connection that lasts."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.ports.append(self.client_address[1])
        steps, pause, end = self.server.replies.pop(0)
        events = [
            step if isinstance(step, bytes) else f"data: {json.dumps(step)}\n\n".encode() for step in steps
        ]
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        parts = [head, *(b"%x\r\n%b\r\n" % (len(event), event) for event in events), end]
        for part in parts if pause else [b"".join(parts)]:
            time.sleep(pause)
            self.wfile.write(part)
        self.close_connection = not end

    def log_message(self, *_):
        pass


@pytest.fixture
def chunked():
    with ThreadingHTTPServer(("127.0.0.1", 0), Chunked) as server:
        server.replies, server.ports, server.url = [], [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_connection_that_was_paused_serves_the_next_reply(home, chunked):
    chunked.replies += [(says(*"a" * 60), 0.002, b"0\r\n\r\n"), (says("b"), 0, b"0\r\n\r\n")]
    talk = Client(home, chunked, "openrouter:m")
    assert [talk.ask().message.text, talk.ask().message.text] == ["a" * 60, "b"]
    assert len(set(chunked.ports)) == 1


@pytest.mark.parametrize("pause", [0, 0.002])
@pytest.mark.parametrize(
    ("model", "reply"),
    [("openrouter:m", says(*"a" * 30)), ("anthropic:m", anthropic_reply(text_block("a" * 30)))],
)
def test_a_whole_reply_is_kept_if_the_server_hangs_up_before_the_last_chunk(
    model, reply, pause, home, chunked
):
    chunked.replies += [(reply, pause, b"")]
    assert Client(home, chunked, model).ask().message.text == "a" * 30


def test_open_connections_end_silently_with_their_agent_and_with_python(chunked, tmp_path):
    chunked.replies += [(says("Hi"), 0, b"0\r\n\r\n")] * 2
    script = (
        "import gc, codeagent_jupyter as c\n"
        f"new = lambda: c.Agent('openrouter:m', base_url={chunked.url!r}, api_key={KEY!r})\n"
        "print(new().run('a').text)\n"
        "gc.collect()\n"
        "kept = new()\n"
        "print(kept.run('b').text)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hi\nHi\n", "")
