"""A key goes only to the endpoint that it was set for."""

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.config.configuration import Configuration
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.core.errors import AgentError, ProviderError, SettingsError
from codeagent_jupyter.core.model import Request
from codeagent_jupyter.core.settings import Layer
from codeagent_jupyter.providers.connections import Connections
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, Raw, says
from tests.support.turns import write_settings
from tests.support.wire import HELLO, run

A, B = "SECRET-aaaaaaaaaaaa", "SECRET-bbbbbbbbbbbb"


class Kernel:
    """Real settings layers, in front of servers that refuse every request."""

    def __init__(self, home, monkeypatch, *servers):
        self.configuration = Configuration(find_project())
        self.connections = Connections(home)
        self.monkeypatch, self.servers = monkeypatch, servers

    def export(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, value)

    def config(self, **values):
        for name, value in values.items():
            self.configuration.set(name, value, "%config")

    def secrets_sent_to(self, server, *, fast=False, **flags):
        for one in self.servers:
            one.headers.clear()
            one.look_ups.clear()
        server.replies.clear()
        server.script(Fails(401, "No"), Fails(401, "No"))  # A token is fetched anew and tried once more.
        host, settings = RecordingHost(interactive=False), self.configuration.load(Layer("a flag", flags))
        model = run(self.connections.connect(settings, host, fast=fast))
        with pytest.raises(ProviderError, match="401") as raised:
            run(model.complete(Request("", (HELLO,)), host.emit))
        self.message = str(raised.value)
        assert server.headers and "SECRET" not in self.message + repr(model)
        seen = [*server.headers, *(headers for _, headers in server.look_ups)]
        return {v.removeprefix("Bearer ") for headers in seen for v in headers.values() if "SECRET" in v}


@pytest.fixture
def kernel(home, project, monkeypatch, remote, other):
    return Kernel(home, monkeypatch, remote, other)


def test_a_flag_or_the_fast_model_does_not_take_the_key_elsewhere(kernel, remote, other):
    kernel.export(CODEAGENT_MODEL="m", CODEAGENT_BASE_URL=remote.url, CODEAGENT_API_KEY=A)
    kernel.export(ANTHROPIC_BASE_URL=other.url, VLLM_BASE_URL=other.url, ANTHROPIC_API_KEY=B)
    assert kernel.secrets_sent_to(other, model="vllm:m") == set()
    assert f"CODEAGENT_API_KEY in the environment is for http://127.0.0.1:{remote.port}" in kernel.message
    assert kernel.secrets_sent_to(other, base_url=other.url) == set()
    assert kernel.secrets_sent_to(other, model="anthropic:c") == {B}
    assert kernel.secrets_sent_to(other, fast=True, fast_model="vllm:m") == set()
    assert kernel.secrets_sent_to(remote, fast=True, fast_model="small") == {A}
    assert kernel.secrets_sent_to(remote, model="another") == {A}
    assert kernel.connections.keys() == {A, B}


@pytest.mark.parametrize("model", ["m", "openai:m", "anthropic:m", "azure:m", "groq:m"])
def test_the_providers_own_variables_do_not_reach_another_endpoint(model, kernel, remote):
    names = "OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID ANTHROPIC_API_KEY"
    names += " ANTHROPIC_AUTH_TOKEN AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN GROQ_API_KEY"
    headers = f"Authorization: Bearer {B}\nX-Api-Key: {B}\nX-Gateway: {B}\nAccept: {B}"
    kernel.export(
        **dict.fromkeys(names.split(), B), OPENAI_CUSTOM_HEADERS=headers, ANTHROPIC_CUSTOM_HEADERS=headers
    )
    assert kernel.secrets_sent_to(remote, model=model, base_url=remote.url) == set()
    assert kernel.secrets_sent_to(remote, model=model, base_url=remote.url, api_key=A) == {A}


@pytest.mark.parametrize("model", ["openai:m", "m"])
def test_the_providers_own_variables_reach_its_own_endpoint(model, kernel, remote):
    kernel.export(OPENAI_BASE_URL=remote.url, OPENAI_API_KEY=A, OPENAI_CUSTOM_HEADERS=f"X-Gateway: {B}")
    assert kernel.secrets_sent_to(remote, model=model) == {A, B}
    assert "refused the key from OPENAI_API_KEY in the environment" in kernel.message


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("openai:m", "OPENAI_CUSTOM_HEADERS", "X-Team: 数据 SECRET"),
        ("openai:m", "OPENAI_CUSTOM_HEADERS", "X-Team: a\rSECRET"),
        ("vllm:m", "OPENAI_ORG_ID", "“org-SECRET”"),
        ("openai:m", "OPENAI_PROJECT_ID", "proj\u00a0SECRET"),
        ("anthropic:m", "ANTHROPIC_CUSTOM_HEADERS", "X-Équipe: SECRET"),
    ],
)
def test_a_variable_that_no_header_can_hold_is_named(model, name, value, kernel, remote):
    kernel.export(OPENAI_BASE_URL=remote.url, **{name: value})
    with pytest.raises(SettingsError, match=name) as raised:
        kernel.secrets_sent_to(remote, model=model, base_url=remote.url, api_key=A)
    assert "SECRET" not in str(raised.value)


def test_headers_may_have_windows_line_ends(kernel, remote):
    headers = f"X-Team: north\r\nX-Gateway: {B}\r\n"
    kernel.export(OPENAI_BASE_URL=remote.url, OPENAI_API_KEY=A, OPENAI_CUSTOM_HEADERS=headers)
    assert kernel.secrets_sent_to(remote, model="openai:m") == {A, B}


def test_a_trusted_project_does_not_take_the_users_key(kernel, home, project, remote, other):
    write_settings(home, model="m", baseUrl=remote.url)
    write_settings(project / ".codeagent", baseUrl=other.url)
    kernel.export(CODEAGENT_API_KEY=A)
    kernel.configuration.trust(kernel.configuration.untrusted().digest)
    assert kernel.secrets_sent_to(other) == set()
    kernel.configuration.revoke_trust()
    assert kernel.secrets_sent_to(remote) == {A}


def test_a_trusted_project_does_not_take_the_key_of_a_model_in_the_environment(
    kernel, project, remote, other
):
    write_settings(project / ".codeagent", baseUrl=other.url)
    kernel.export(CODEAGENT_MODEL="groq:m", GROQ_BASE_URL=remote.url, CODEAGENT_API_KEY=A)
    kernel.configuration.trust(kernel.configuration.untrusted().digest)
    assert kernel.secrets_sent_to(other) == set()
    kernel.export(CODEAGENT_BASE_URL=other.url)
    assert kernel.secrets_sent_to(other) == {A}


def test_a_key_with_no_other_endpoint_is_for_the_trusted_projects(kernel, project, remote, other):
    write_settings(project / ".codeagent", model="m", baseUrl=remote.url)
    kernel.export(CODEAGENT_API_KEY=A)
    kernel.configuration.trust(kernel.configuration.untrusted().digest)
    assert kernel.secrets_sent_to(remote) == {A}
    assert kernel.secrets_sent_to(other, base_url=other.url) == set()


def test_a_key_that_could_be_for_either_endpoint_goes_to_neither(kernel, home, remote, other):
    write_settings(home, model="m", baseUrl=remote.url)
    kernel.export(CODEAGENT_MODEL="vllm:m", VLLM_BASE_URL=other.url, CODEAGENT_API_KEY=A)
    assert kernel.secrets_sent_to(other) == kernel.secrets_sent_to(remote, model="m") == set()


def test_a_key_given_with_a_model_is_for_that_model(kernel, remote, other):
    kernel.export(
        CODEAGENT_MODEL="m", CODEAGENT_BASE_URL=remote.url, CODEAGENT_API_KEY=A, GROQ_BASE_URL=other.url
    )
    kernel.config(model="groq:m", api_key=B)
    assert kernel.secrets_sent_to(other) == {B}
    assert kernel.secrets_sent_to(remote, model="m") == {A}


def test_a_key_stays_behind_when_config_changes_the_endpoint(kernel, remote, other):
    kernel.config(api_key=A, model="m", base_url=remote.url)
    assert kernel.secrets_sent_to(remote) == {A}
    kernel.config(base_url=other.url)
    assert kernel.secrets_sent_to(other) == set()
    kernel.config(api_key=A)
    assert kernel.secrets_sent_to(other) == {A}


def test_a_key_with_no_endpoint_stays_with_the_first(kernel, remote, other):
    kernel.export(CODEAGENT_API_KEY=A, GROQ_BASE_URL=remote.url, MISTRAL_BASE_URL=other.url)
    assert kernel.secrets_sent_to(other, fast=True, model="groq:m", fast_model="mistral:m") == set()
    assert kernel.secrets_sent_to(remote, model="groq:m") == {A}
    assert kernel.secrets_sent_to(other, model="mistral:m") == set()
    kernel.export(CODEAGENT_MODEL="mistral:m")
    assert kernel.secrets_sent_to(other) == set()


@pytest.mark.parametrize("model", ["scripted", "anthropic:scripted"])
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(model, status, client, remote, other):
    remote.script(Raw(status, headers={"Location": f"{other.url}/chat/completions"}))
    with pytest.raises(ProviderError, match=f"redirects .*{other.port}"):
        client(model).ask()
    assert not other.requests and not other.look_ups


def test_an_endpoint_that_is_not_allowed_is_never_contacted(client, remote):
    with pytest.raises(SettingsError, match="allowedEndpoints in the test leaves out"):
        client(allowed_endpoints=["local"])
    assert not remote.look_ups


def test_a_pasted_key_is_trimmed_and_a_mangled_one_is_not_quoted(client, remote):
    remote.script(says("Hi"))
    client(api_key=f" {A}\r\n").ask()
    assert remote.headers[0]["Authorization"] == f"Bearer {A}"
    with pytest.raises(SettingsError, match="key from the test has a character") as raised:
        client(api_key=f"“{A}”")
    assert A not in str(raised.value)


def test_a_query_is_sent_but_not_shown(client, remote):
    remote.script(says("Hi"))
    talk = client(base_url=f"{remote.url}?code={A}")
    talk.ask()
    assert remote.paths == [f"/v1/chat/completions?code={A}"]
    assert A not in talk.connections.describe(talk.settings) + talk.model.info.endpoint


async def awaited_token():
    return B


@pytest.mark.parametrize("provider", [lambda: B, awaited_token])
def test_a_token_provider_of_the_users_own(provider, kernel, remote, other):
    kernel.export(AZURE_OPENAI_ENDPOINT=remote.url, CODEAGENT_MODEL="azure:d", AZURE_OPENAI_API_KEY=A)
    kernel.config(azure_token_provider=provider)
    assert kernel.secrets_sent_to(remote) == {B}
    assert kernel.connections.keys() == {A, B}
    with pytest.raises(SettingsError, match="not Azure's"):
        kernel.secrets_sent_to(other, base_url=other.url)


@pytest.mark.parametrize("provider", [lambda: None, lambda: f"{B}\n{B}", lambda: 1 / 0])
def test_a_token_provider_that_gives_no_token_is_named(provider, remote, project, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", remote.url)
    with pytest.raises(AgentError, match="Check azure_token_provider") as raised:
        Agent("azure:d", azure_token_provider=provider, builtin_tools=False).run("Go")
    assert B not in str(raised.value) and not remote.requests


def test_a_token_or_query_that_a_server_echoes_is_not_shown(remote, project, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", remote.url)
    remote.script(Fails(404, f"No route for ?code={A}"), *[Fails(401, f"Bad token {B * 30}")] * 2)
    by_query = Agent("m", base_url=f"{remote.url}?code={A}", builtin_tools=False)
    for agent in (by_query, Agent("azure:d", azure_token_provider=lambda: B * 30, builtin_tools=False)):
        with pytest.raises(AgentError, match=r"40[14]") as raised:
            agent.run("Go")
        assert "SECRET" not in str(raised.value)


def test_a_mangled_variable_for_another_provider_is_no_obstacle(kernel, remote):
    kernel.export(OPENAI_BASE_URL="nonsense", OPENAI_API_KEY="“key”")
    assert kernel.secrets_sent_to(remote, model="m", base_url=remote.url, api_key=A) == {A}
