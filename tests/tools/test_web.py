import gzip
import os

import pytest

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.tools.web import download, fetch
from codeagent_jupyter.tools.web.addresses import is_public
from tests.support.tool_calls import Calls
from tests.support.web import PUBLIC, Site


@pytest.fixture(autouse=True)
def site(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Site(monkeypatch) as running:
        yield running


@pytest.fixture
def call():
    return Calls()


def test_a_page_comes_as_markdown_from_the_address_that_was_checked(call, site):
    html = "<nav>Menu</nav><h1>Café</h1><script>x()</script><p><a href='/b'>next</a>"
    site.page(
        "/a", gzip.compress(html.encode("cp1252")), "text/html; charset=latin1", Content_Encoding="gzip"
    )
    assert call("WebFetch", url="http://site.test/a") == "# Café\n\n[next](http://site.test/b)"
    assert (site.lookups, site.dialled, site.requests) == (["site.test"], [PUBLIC], [("site.test", "/a")])


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.7.7 100.64.0.1 224.0.0.1 192.0.0.77 :: ::1
    fe80::1%lo fd00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::
    2001::1""".split(),  # noqa: SIM905
)
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", [PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2606:2800::1"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.mark.parametrize(
    ("host", "addresses"),
    [("inner.test", [PUBLIC, "10.0.0.5"]), ("2130706433", ["127.0.0.1"]), ("[::1]", ["::1"])],
)
def test_a_private_address_is_refused_after_dns_and_on_a_redirect(call, site, host, addresses):
    site.names[host.strip("[]")] = addresses
    call.access.redirects.add(host.strip("[]"))
    site.redirect("/", f"http://{host}/x")
    for url in (f"http://{host}/x", "http://site.test/"):
        with pytest.raises(ToolError, match="private, loopback or link-local"):
            call("WebFetch", url=url)
    assert site.dialled == [PUBLIC]


def test_a_rule_opens_only_the_host_that_it_names(call, site):
    site.names |= {"wiki.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"]}
    site.served.add("127.0.0.1")
    call.access.hosts.add("wiki.test")
    call.access.redirects.add("inner.test")
    site.page("/", b"inside")
    site.redirect("/away", "http://inner.test/")
    assert call("WebFetch", url="http://wiki.test/") == "inside"
    with pytest.raises(ToolError, match="private"):
        call("WebFetch", url="http://wiki.test/away")


def test_redirects(call, site):
    site.page("/b", b"here")
    for path, to in {"/a": "b", "/far": "http://other.test/", "/file": "file:///a", "/loop": "/loop"}.items():
        site.redirect(path, to)
    assert call("WebFetch", url="http://site.test/a") == "[Redirected to http://site.test/b]\nhere"
    for path, message in {
        "far": "call of its own",
        "file": "cannot be fetched",
        "loop": "more than 8",
    }.items():
        with pytest.raises(ToolError, match=message):
            call("WebFetch", url=f"http://site.test/{path}")
    assert "other.test" not in site.lookups


@pytest.mark.parametrize(
    "url",
    [
        "site.test",
        "file:///a",
        "http://a@site.test",
        "http://a.test\\.b.test",
        "http://si\nte.test",
        "http://a:99999",
    ],
)
def test_an_unclear_url_is_refused_before_the_gate_sees_it(call, url):
    with pytest.raises(ToolError, match="Bad arguments"):
        call.tools["WebFetch"].validate({"url": url})


def test_the_next_address_is_tried(call, site):
    site.names["site.test"] = ["93.184.216.35", PUBLIC]
    site.page("/", b"second")
    assert call("WebFetch", url="http://site.test/") == "second"


def test_limits_and_failures_are_named(call, site, monkeypatch):
    site.page("/bomb", gzip.compress(b"a" * 20_000_000, 1), Content_Encoding="gzip")
    site.page("/twice", gzip.compress(gzip.compress(b"a")), Content_Encoding="gzip, gzip")
    site.page("/pdf", b"%PDF\xff\0", "application/pdf")
    site.page("/stall", None)
    for path, message in {
        "bomb": "5 MB",
        "twice": "more than once",
        "pdf": "application/pdf",
        "no": "404",
    }.items():
        with pytest.raises(ToolError, match=message):
            call("WebFetch", url=f"http://site.test/{path}")
    monkeypatch.setattr(download, "SECONDS", 0.2)
    with pytest.raises(ToolError, match="did not finish"):
        call("WebFetch", url="http://site.test/stall")


def test_html_is_read_as_a_browser_reads_it(call, site):
    html = (
        "<meta charset=gbk><title>Tab</title><h2>城市<a href='#x'>!</a></h2><p hidden>no<ul><li>a_b<li>c</ul>"
        "<table><tr><th>k<th>v<tr><td>1<td>2</table>" + "<span>" * 600 + "deep"
    )
    site.page("/", html.encode("gbk"), "text/html")
    told = call("WebFetch", url="http://site.test/")
    assert told == "## 城市[!](#x)\n\n- a_b\n- c\n\n| k | v |\n| --- | --- |\n| 1 | 2 |\n\ndeep"


@pytest.mark.parametrize("media_type", ["text/html", "text/html; charset=utf8mb4"])
def test_a_page_inside_a_form_is_kept_without_its_inline_pictures(call, site, media_type):
    html = "<form><svg><text>icon</text></svg><p>Café <img alt=map src='data:image/png;base64,AAAA'></form>"
    site.page("/", html.encode("utf-8-sig"), media_type)
    assert call("WebFetch", url="http://site.test/").split() == ["Café", "map"]


def test_html_too_deep_to_convert_whole_is_refused(call, site):
    site.page("/", b"start" + b"<div>" * 2000 + b"end", "text/html")
    with pytest.raises(ToolError, match="1,024 deep"):
        call("WebFetch", url="http://site.test/")


def test_html_that_stalls_the_parser_is_given_up(call, site, monkeypatch):
    monkeypatch.setattr(fetch, "CONVERT_SECONDS", 0.01)
    site.page("/", b"<blockquote>" * 5000 + b"<p>x" * 50_000, "text/html")
    with pytest.raises(ToolError, match="to convert"):
        call("WebFetch", url="http://site.test/")


def test_a_long_page_is_paged(call, site):
    site.page("/", b"a" * 14_000 + b"rest")
    assert call("WebFetch", url="http://site.test/").endswith("offset=14000.]")
    assert call("WebFetch", url="http://site.test/", offset=14_000) == "rest"


@pytest.mark.parametrize("bundle", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_tls_is_verified_against_the_name(call, site, tmp_path, monkeypatch, bundle):
    site.use_tls("site.test", tmp_path / "site.pem")
    site.names["other.test"] = [PUBLIC]
    site.page("/", b"safe")
    with pytest.raises(ToolError, match=r"(?i)certificate"):
        call("WebFetch", url="https://site.test/")
    monkeypatch.setenv(bundle, str(tmp_path / "site.pem"))
    assert call("WebFetch", url="https://site.test/") == "safe"
    with pytest.raises(ToolError, match=r"(?i)certificate"):
        call("WebFetch", url="https://other.test/")


def test_a_proxy_is_given_the_checked_address_or_a_name_that_a_rule_permits(call, site, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:3128")
    site.served = {"127.0.0.1"}
    site.names["inner.test"] = ["10.0.0.5"]
    call.access.hosts.add("wiki.test")
    site.page(f"http://{PUBLIC}/", b"by address")
    site.page("http://wiki.test/", b"by name")
    assert call("WebFetch", url="http://site.test/") == "by address"
    assert call("WebFetch", url="http://wiki.test/") == "by name"
    monkeypatch.setenv("no_proxy", "unrelated.test")
    call.access.hosts.add("127.0.0.1")
    site.page("/", b"directly")
    assert call("WebFetch", url="http://127.0.0.1/") == "directly"
    with pytest.raises(ToolError, match="private"):
        call("WebFetch", url="http://inner.test/")
