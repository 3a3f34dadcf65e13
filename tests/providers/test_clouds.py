"""Bedrock, Vertex and Foundry: the real SDKs and credential chains, against servers on loopback."""

import json
import socket
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from codeagent_jupyter import Agent, Task, Team
from codeagent_jupyter.core.errors import AgentError, ProviderError, SettingsError
from codeagent_jupyter.core.settings import Layer
from codeagent_jupyter.providers.resolution import may_sign_in, parse_endpoint, resolve, resolve_fast
from codeagent_jupyter.providers.table import PROVIDERS
from tests.support.clouds import Tokens, event_stream, frame, frames, signer_of
from tests.support.model_server import Fails, ModelServer, Raw, says
from tests.support.wire import (
    HELLO,
    answered,
    anthropic_reply,
    message_item,
    responses_reply,
    text_block,
    use_block,
)

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
MESSAGES = anthropic_reply(text_block("Hi"))
FRAMED = event_stream(frames(MESSAGES))
RESPONSES = responses_reply(message_item("Hi"))
VERTEX = "/v1/projects/trials/locations/europe-west1"
STREAMS = Path(__file__).resolve().parents[2].parent / "shared" / "streams" / "anthropic"


@pytest.fixture(autouse=True)
def only_loopback(project, monkeypatch):
    look_up = socket.getaddrinfo

    def checked(host, *rest, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            pytest.fail(f"A request was meant for {host}.")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def export(monkeypatch):
    def variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, str(value))

    return variables


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*encoding).decode()


@pytest.fixture
def issuer(remote, export, tmp_path, private_key):
    """All three clouds are at `remote`, and their chains lead to this token service."""
    with ModelServer() as server:
        server.pages, root = Tokens(), remote.url.removesuffix("/v1")
        account = {"client_email": "a@trials.example", "private_key": private_key, "token_uri": server.url}
        file = tmp_path / "google.json"
        file.write_text(json.dumps({"type": "service_account", "project_id": "trials", **account}))
        export(ANTHROPIC_BEDROCK_BASE_URL=root, ANTHROPIC_BEDROCK_MANTLE_BASE_URL=f"{root}/anthropic")
        export(AWS_REGION="eu-west-1", AWS_CONTAINER_CREDENTIALS_FULL_URI=server.url)
        export(ANTHROPIC_VERTEX_BASE_URL=remote.url, GOOGLE_APPLICATION_CREDENTIALS=file)
        export(GOOGLE_CLOUD_PROJECT="trials", GOOGLE_CLOUD_LOCATION="europe-west1")
        export(
            ANTHROPIC_FOUNDRY_BASE_URL=f"{root}/anthropic/",
            AZURE_TOKEN_CREDENTIALS="ManagedIdentityCredential",
        )
        export(IDENTITY_ENDPOINT=server.url, IDENTITY_HEADER="from-the-platform")
        yield server


@pytest.fixture
def talk(client, issuer):
    return lambda model, **values: client(model, **{"base_url": "", "api_key": ""} | values)


def token_in(headers):
    return headers["X-Amz-Security-Token"] or headers["Authorization"].removeprefix("Bearer ")


ROUTES = [
    (f"bedrock:{CLAUDE}", FRAMED, f"/model/{CLAUDE}/invoke-with-response-stream", None),
    ("bedrock:arn:aws:bedrock:eu-west-1:1:application-inference-profile/a", FRAMED, "/model/arn:", None),
    ("bedrock:openai.gpt-oss-120b-1:0", says("Hi"), "/openai/v1/chat/completions", "openai.gpt-oss-120b-1:0"),
    ("bedrock-mantle:anthropic.claude-x", MESSAGES, "/anthropic/v1/messages", "anthropic.claude-x"),
    ("bedrock-mantle:openai.gpt-5.5", RESPONSES, "/openai/v1/responses", "openai.gpt-5.5"),
    ("bedrock-mantle:qwen.qwen3", says("Hi"), "/v1/chat/completions", "qwen.qwen3"),
    (
        "vertex:claude-x@1",
        MESSAGES,
        f"{VERTEX}/publishers/anthropic/models/claude-x@1:streamRawPredict",
        None,
    ),
    ("vertex:gemini-3", says("Hi"), f"{VERTEX}/endpoints/openapi/chat/completions", "google/gemini-3"),
    ("vertex:meta/llama-4", says("Hi"), f"{VERTEX}/endpoints/openapi/chat/completions", "meta/llama-4"),
    ("foundry:analyst", MESSAGES, "/anthropic/v1/messages", "analyst"),
    ("foundry-openai:analyst", RESPONSES, "/openai/v1/responses", "analyst"),
]
ONE_OF_EACH = [(model, reply) for model, reply, *_ in (ROUTES[0], ROUTES[2], ROUTES[6], ROUTES[7], ROUTES[9])]
each_cloud = pytest.mark.parametrize(("model", "reply"), ONE_OF_EACH, ids=[model for model, _ in ONE_OF_EACH])


@pytest.mark.parametrize(("model", "reply", "path", "named"), ROUTES, ids=[row[0] for row in ROUTES])
def test_a_request_goes_to_its_route_with_the_clouds_credentials_alone(
    model, reply, path, named, talk, remote, issuer, export
):
    export(
        ANTHROPIC_API_KEY="OTHER", OPENAI_API_KEY="OTHER", OPENAI_ORG_ID="OTHER", AWS_BEARER_TOKEN_BEDROCK=""
    )
    export(ANTHROPIC_CUSTOM_HEADERS="X-Mine: OTHER", OPENAI_CUSTOM_HEADERS="X-Mine: OTHER")
    remote.script(reply, reply)
    one = talk(model, headers={"X-Amzn-Bedrock-Trace": "ENABLED"})
    assert one.ask().message.text == one.ask().message.text == "Hi"
    assert remote.paths[0].startswith(path) and remote.requests[0].get("model") == named
    assert f"http://127.0.0.1:{remote.port}{remote.paths[0]}".startswith(one.model.info.endpoint)
    assert [token_in(headers) for headers in remote.headers] == ["issued-number-1"] * 2
    assert remote.headers[0]["X-Amzn-Bedrock-Trace"] == "ENABLED"
    assert "OTHER" not in str(remote.headers[0]) and not remote.look_ups
    assert "issued-number-1" in set(one.connections.keys())
    if model.startswith("bedrock"):
        service = model.partition(":")[0]
        assert signer_of(remote, 1, issuer.pages.secrets) == ("ACCESS000001", "eu-west-1", service)


@each_cloud
def test_credentials_are_renewed_before_they_expire(model, reply, talk, remote, issuer):
    issuer.pages.seconds = 100
    remote.script(reply, reply)
    one = talk(model)
    one.ask()
    one.ask()
    first, second = map(token_in, remote.headers)
    assert first != second == f"issued-number-{issuer.pages.issued}"
    assert {first, second} <= one.connections.keys()


@each_cloud
def test_refused_credentials_are_renewed_once(model, reply, talk, remote, issuer):
    expired = Raw(403, {"message": "The security token included in the request is expired"})
    refusal = expired if model.startswith("bedrock") else Fails(401, "Unauthorized: issued-number-3")
    remote.script(refusal, reply, refusal, refusal)
    one = talk(model)
    assert one.ask().message.text == "Hi"
    with pytest.raises(ProviderError, match=r"refused the key from your .* sign-in.* login") as raised:
        one.ask()
    assert [token_in(headers)[-1] for headers in remote.headers] == ["1", "2", "2", "3"]
    assert "issued" not in str(raised.value)


@each_cloud
def test_credentials_follow_no_redirect_and_no_base_url(model, reply, talk, remote, other):
    remote.script(Raw(307, headers={"Location": f"{other.url}/x"}))
    with pytest.raises(ProviderError, match="Redirects are not followed"):
        talk(model).ask()
    assert not other.headers
    other.script(Fails(401, "Who?"))
    with pytest.raises(ProviderError, match=r"sign-in is not for this endpoint.* ANTHROPIC_\w+_BASE_URL"):
        talk(model, base_url=other.url.removesuffix("/v1") + VERTEX).ask()
    assert not {"authorization", "x-amz-security-token", "x-api-key"} & set(map(str.lower, other.headers[0]))


@each_cloud
def test_an_endpoint_that_is_not_allowed_is_refused_before_any_sign_in(model, reply, talk, issuer):
    with pytest.raises(SettingsError, match="allowedEndpoints"):
        talk(model, allowed_endpoints=["local"])
    assert not issuer.look_ups


@each_cloud
def test_debug_logging_shows_no_credential(model, reply, talk, remote, caplog):
    caplog.set_level("DEBUG")
    remote.script(reply)
    talk(model, headers={"X-Api-Token": "header-number-1"}).ask()
    assert caplog.records and not [each for each in caplog.records if "-number-" in each.getMessage()]


def test_a_service_accounts_file_and_an_identity_header_are_secrets(issuer, remote, private_key, tmp_path):
    remote.script(MESSAGES)
    agent = Agent("foundry:d", builtin_tools=False)
    agent.run((tmp_path / "google.json").read_text())
    assert private_key.splitlines()[3].encode() not in remote.bodies[0]
    assert "IDENTITY_HEADER" not in agent.guard.environ()


def test_a_key_takes_the_place_of_the_chain(talk, remote, issuer, export):
    export(AWS_BEARER_TOKEN_BEDROCK="for-bedrock", ANTHROPIC_FOUNDRY_API_KEY="for-foundry")
    remote.script(FRAMED, MESSAGES, RESPONSES, MESSAGES)
    for model in (f"bedrock:{CLAUDE}", "foundry:d", "foundry-openai:d"):
        talk(model).ask()
    talk("vertex:claude-x", api_key=lambda: "for-vertex").ask()
    sent = [(headers["Authorization"], headers["X-Api-Key"]) for headers in remote.headers]
    bearers = [(f"Bearer for-{name}", None) for name in ("bedrock", "foundry", "vertex")]
    assert sent == [bearers[0], (None, "for-foundry"), *bearers[1:]] and not issuer.look_ups


@pytest.mark.parametrize(
    ("model", "path", "audience"),
    [("foundry:d", "", "ai"), ("azure:d", "/api/projects/p", "ai"), ("azure:d", "", "cognitiveservices")],
)
def test_the_entra_id_scope_fits_the_endpoint(model, path, audience, talk, remote, issuer, export):
    export(AZURE_OPENAI_ENDPOINT=remote.url.removesuffix("/v1") + path)
    talk(model, azure_token_provider=True)
    [(asked, _)] = issuer.look_ups
    assert asked.endswith(f"resource=https://{audience}.azure.com")


@pytest.mark.parametrize(
    ("model", "framed"), [(f"bedrock:{CLAUDE}", True), ("vertex:claude-sonnet-4-5@1", False)]
)
def test_claude_calls_tools_with_a_cache_mark_that_the_platform_takes(model, framed, talk, remote):
    replies = [anthropic_reply(use_block(code="1"), stop="tool_use"), MESSAGES]
    remote.script(*(event_stream(frames(reply)) if framed else reply for reply in replies))
    one = talk(model)
    reply = one.ask()
    assert json.loads(reply.message.tool_calls[0].arguments) == {"code": "1"}
    assert reply.usage.cost > 0 and one.model.info.window == 200_000
    one.ask(HELLO, *answered(reply))
    request = remote.requests[1]
    assert "cache_control" not in request and request["anthropic_version"]
    assert ["cache_control" in each["content"][-1] for each in request["messages"]] == [False, False, True]
    assert request.get("stream") is (None if framed else True)


def test_frames_may_arrive_in_any_pieces(talk, remote):
    body = frames(anthropic_reply(text_block("城市")))
    remote.script([body[at : at + 7] for at in range(0, len(body), 7)])
    assert talk(f"bedrock:{CLAUDE}").ask().message.text == "城市"


@pytest.mark.parametrize(
    "broken",
    [
        frame({"message": "Slow down"}, exception_type="throttlingException", message_type="exception"),
        frame({"message": "Sorry"}, exception_type="modelStreamErrorException", message_type="exception"),
        FRAMED.body[:-1] + b"?",
        FRAMED.body[:-30],
    ],
    ids=["throttled", "failed", "checksum", "cut off"],
)
def test_a_stream_of_frames_that_fails_is_tried_again(broken, talk, remote):
    remote.script(event_stream(broken), FRAMED)
    assert talk(f"bedrock:{CLAUDE}").ask().message.text == "Hi" and len(remote.requests) == 2


@pytest.mark.skipif(not STREAMS.is_dir(), reason="The recordings are not part of the project.")
def test_anthropics_recordings_read_the_same_in_frames(talk, client, remote):
    for path in STREAMS.glob("*.sse"):
        remote.script([path.read_bytes()], event_stream(frames([path.read_bytes()])))
        direct, framed = client("anthropic:claude-x").ask().message, talk("bedrock:claude-x").ask().message
        assert (framed.text, framed.tool_calls) == (direct.text, direct.tool_calls)
        assert framed.reasoning == direct.reasoning


def test_a_profile_gives_the_region_and_the_keys(talk, remote, export, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_REGION")
    keys = "aws_access_key_id = PROFILE\naws_secret_access_key = from-the-profile"
    (tmp_path / "config").write_text(f"[profile ward]\nregion = ap-south-1\n{keys}\n")
    export(AWS_CONFIG_FILE=tmp_path / "config", AWS_PROFILE="ward")
    remote.script(FRAMED)
    talk(f"bedrock:{CLAUDE}").ask()
    assert signer_of(remote, 0, {"PROFILE": "from-the-profile"}) == ("PROFILE", "ap-south-1", "bedrock")
    export(AWS_PROFILE="misspelt")
    with pytest.raises(ProviderError, match=r"misspelt.* AWS_PROFILE"):
        talk(f"bedrock:{CLAUDE}")


@pytest.mark.parametrize(
    ("model", "module", "advice"),
    [
        ("bedrock:claude-x", "boto3", "aws sso login"),
        ("vertex:gemini-3", "google.auth", "gcloud auth"),
        ("foundry:d", "azure.identity", "az login"),
    ],
)
def test_no_sign_in_or_no_extra_says_what_to_do(model, module, advice, talk, export, monkeypatch):
    export(AZURE_TOKEN_CREDENTIALS="EnvironmentCredential", GOOGLE_APPLICATION_CREDENTIALS="missing.json")
    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    with pytest.raises(ProviderError, match=advice):
        talk(model)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ProviderError, match=f"pip install .*{module.replace('botocore', 'boto3')}"):
        talk(model)


def test_subagents_and_workers_sign_in_and_nothing_keeps_the_credentials(issuer, remote, home, export):
    def framed(block):
        return event_stream(frames(anthropic_reply(block)))

    export(CODEAGENT_MODEL=f"bedrock:{CLAUDE}")
    delegating = use_block(name="Agent", prompt="Look")
    remote.script(framed(delegating), FRAMED, framed(text_block("Done")), FRAMED)
    agent = Agent(mode="bypass")
    assert agent.run("Are signing-number-1 and issued-number-1 mine?").text == "Done"
    assert len(remote.requests) == 3 and "Hi" in json.dumps(remote.requests[2]["messages"][-1])
    assert Team(agent=agent).run([Task("a", "Go")])["a"].text == "Hi"
    signers = [signer_of(remote, index, issuer.pages.secrets)[0] for index in range(4)]
    assert signers == ["ACCESS000001"] * 3 + ["ACCESS000002"]
    stored = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert stored and not any(b"-number-" in each for each in [*stored, *remote.bodies])


def target(model, **values):
    return resolve([Layer("the test", {"model": model, **values})])


@pytest.mark.parametrize(
    ("model", "variables", "url"),
    [
        ("bedrock:m", {"AWS_REGION": "eu-west-1"}, "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("bedrock:m", {"AWS_DEFAULT_REGION": "cn-north-1"}, "bedrock-runtime.cn-north-1.amazonaws.com.cn"),
        ("bedrock-mantle:m", {"AWS_REGION": "us-gov-west-1"}, "bedrock-mantle.us-gov-west-1.api.aws"),
        ("vertex:m", {"CLOUD_ML_REGION": "europe-west1"}, f"europe-west1-aiplatform.googleapis.com{VERTEX}"),
        ("vertex:m", {"CLOUD_ML_REGION": "global"}, "aiplatform.googleapis.com/v1/"),
        ("vertex:m", {"CLOUD_ML_REGION": "eu"}, "aiplatform.eu.rep.googleapis.com/v1/"),
        ("foundry:m", {"ANTHROPIC_FOUNDRY_RESOURCE": "ward"}, "ward.services.ai.azure.com"),
    ],
)
def test_the_real_url_is_known_without_contacting_anyone(model, variables, url, export):
    export(GOOGLE_CLOUD_PROJECT="trials")
    with pytest.raises(SettingsError, match=r"needs an endpoint\. Set [A-Z_]+"):
        target(model)
    export(**variables)
    found = target(model)
    assert str(found.endpoint).startswith(f"https://{url}") and may_sign_in(found.provider, found.endpoint)
    export(**dict.fromkeys(variables, "x.example/"))
    with pytest.raises(AgentError, match=next(iter(variables))):
        target(model)


@pytest.mark.parametrize(
    ("provider", "url"),
    [
        ("bedrock", "http://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("bedrock", "https://bedrock-runtime.s3-eu-west-1.amazonaws.com"),
        ("bedrock", "https://bedrock-runtime.eu-west-1.amazonaws.com.example"),
        ("vertex", "https://aiplatform.storage.googleapis.com"),
        ("foundry", "https://services.ai.azure.com.example"),
    ],
)
def test_a_name_that_resembles_the_clouds_is_not_its_own(provider, url):
    assert not may_sign_in(PROVIDERS[provider], parse_endpoint(url, "the test"))


def test_the_fast_model_may_be_of_another_family_at_the_same_endpoint():
    layers = [
        Layer("the test", {"model": "vertex:gemini-3", "base_url": f"https://a.example{VERTEX}/endpoints"})
    ]
    main = resolve(layers)
    fast = resolve_fast([*layers, Layer("the test", {"fast_model": "vertex:claude-x"})], main)
    assert (main.provider.quirks.wire, fast.provider.quirks.wire) == ("chat", "anthropic")
    assert str(fast.endpoint) == str(main.endpoint) == f"https://a.example{VERTEX}"
