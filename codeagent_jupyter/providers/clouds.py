"""Where Bedrock, Vertex and Foundry are, and which addresses are each cloud's own."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from ..core.errors import SettingsError
from .table import Provider

AWS_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
GOOGLE_LOCATION = r"global|us|eu|[a-z]+(?:-[a-z]+)+\d+"
GOOGLE_PROJECT = r"(?:[a-z0-9.-]+:)?[a-z0-9][a-z0-9-]{0,29}"
AZURE_RESOURCE = r"[A-Za-z0-9][A-Za-z0-9-]{0,62}"

VERTEX_PATH = re.compile(r"(.*?)/projects/([^/]+)/locations/([^/]+)")

# Anyone can have a name under amazonaws.com or googleapis.com, so these name the service.
_HOSTS = {
    "aws": rf"(?:[\w-]+\.)?bedrock-(?:runtime|mantle)(?:-fips)?\.({AWS_REGION})"
    r"\.(?:(?:vpce\.)?amazonaws\.(?:com|com\.cn|eu)|api\.aws)",
    "google": rf"(?:(?:(?:{GOOGLE_LOCATION})-)?aiplatform|aiplatform\.[a-z0-9-]+\.rep)\.googleapis\.com",
    "azure": r".+\.(?:openai|cognitiveservices|services\.ai)\.azure\.com",
}
_AWS_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}


def _variable(pattern: str, *names: str) -> tuple[str, str]:
    """The first that is set, and its name. It becomes part of an address, so its form is checked."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not re.fullmatch(pattern, value):
                raise SettingsError(f"{name} in the environment does not have the form of one. Check it.")
            return value, name
    return "", ""


def aws_region() -> tuple[str, str]:
    """The region that is set, and where."""
    region, name = _variable(AWS_REGION, "AWS_REGION", "AWS_DEFAULT_REGION")
    if region:
        return region, f"{name} in the environment"
    # Whatever is wrong with the extra or the profile, signing in will say.
    with suppress(Exception):
        from botocore.session import Session

        region = Session().get_config_variable("region")
    return (region, "your AWS profile") if re.fullmatch(AWS_REGION, region or "") else ("", "")


def google_project() -> tuple[str, str]:
    return _variable(GOOGLE_PROJECT, "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")


def google_location() -> tuple[str, str]:
    return _variable(GOOGLE_LOCATION, "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")


def bedrock_url(provider: Provider, region: str) -> str:
    if provider.name == "bedrock-mantle":
        return f"https://bedrock-mantle.{region}.api.aws"
    return f"https://bedrock-runtime.{region}.{_AWS_DOMAINS.get(region.partition('-')[0], 'amazonaws.com')}"


def vertex_url(provider: Provider, project: str, location: str) -> str:
    host = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}.get(location)
    root = gateway(provider)[0] or f"https://{host or f'{location}-aiplatform'}.googleapis.com/v1"
    return f"{root.rstrip('/')}/projects/{project}/locations/{location}"


def foundry_url(resource: str) -> str:
    return f"https://{resource}.services.ai.azure.com"


def gateway(provider: Provider) -> tuple[str, str]:
    """The URL in the provider's endpoint variable, or nothing, and its source."""
    aws = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",) if provider.name == "bedrock" else ()
    url, name = _variable("(?s).*", provider.url_variable, *aws)
    return url, f"{name} in the environment"


def configured_url(provider: Provider) -> tuple[str, str]:
    """The URL that the cloud's variables lead to, or nothing, and its source.

    There is no default region: where data goes is for the user to say.
    """
    url, source = gateway(provider)
    if provider.cloud == "google" and not VERTEX_PATH.search(url):
        (project, first), (location, second) = google_project(), google_location()
        source = source if url else f"{first} and {second} in the environment"
        return (vertex_url(provider, project, location) if project and location else ""), source
    if url:
        return url, source
    if provider.cloud == "aws":
        region, source = aws_region()
        return region and bedrock_url(provider, region), source
    resource, name = _variable(AZURE_RESOURCE, "ANTHROPIC_FOUNDRY_RESOURCE")
    return resource and foundry_url(resource), f"{name} in the environment"


def base_path(provider: Provider, path: str) -> str:
    """The part of the path that all of a cloud's models share, from any URL that a console shows."""
    if provider.cloud != "google":
        return re.sub(r"(/anthropic|/openai)?(/v1)?$", "", path, count=1)
    if not (found := VERTEX_PATH.match(path)):
        raise SettingsError("A Vertex endpoint must end in `/v1/projects/PROJECT/locations/LOCATION`.")
    return found[0]


def is_its_host(provider: Provider, host: str) -> bool:
    return re.fullmatch(_HOSTS[provider.cloud], host) is not None


def signing_region(host: str) -> str:
    named = re.fullmatch(_HOSTS["aws"], host)
    if region := named[1] if named else aws_region()[0]:
        return region
    raise SettingsError(f"Requests to {host} are signed for a region. Set AWS_REGION.")


def entra_scope(provider: Provider, path: str) -> str:
    """A project's endpoint takes only the first. A resource's takes either."""
    foundry = provider.name != "azure" or "/api/projects/" in path
    return "https://ai.azure.com/.default" if foundry else "https://cognitiveservices.azure.com/.default"
