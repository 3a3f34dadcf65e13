"""The clients that the SDKs ship for the clouds. They address a request, sign it, and read AWS's frames."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import httpx2

from . import clouds
from .failures import Failure
from .resolution import Endpoint
from .table import Provider
from .tokens import AwsKeys, from_extra, unlogged
from .wire.anthropic import API_VERSION


class CloudClient:
    """For one endpoint. `options` go to the SDK's client, whose key is a stand-in that is never sent."""

    def __init__(self, sdk: Any, provider: Provider, endpoint: Endpoint, options: Mapping[str, Any]) -> None:
        self._sdk, self._provider, self._endpoint, self._options = sdk, provider, endpoint, options
        if provider.client == "AsyncAnthropicBedrock":
            from_extra("botocore.eventstream", "bedrock")  # Needed with an API key too.
        self._keys: AwsKeys | None = None
        self._client = self._make(None)

    async def post(self, path: str, body: bytes, keys: AwsKeys | None, options: Any) -> httpx2.Response:
        if keys != self._keys:
            self._keys, self._client = keys, self._make(keys)
        # These two move the model's name from the body to the path.
        in_path = self._provider.client in ("AsyncAnthropicBedrock", "AsyncAnthropicVertex")
        given = {"body": _for_platform(body)} if in_path else {"content": body}
        with unlogged():
            response: httpx2.Response = await self._client.post(
                path, **given, options=options, cast_to=httpx2.Response, stream=True
            )
        if self._provider.client == "AsyncAnthropicBedrock":
            response.stream = _CheckedFrames(response.stream)
        return response

    def _make(self, keys: AwsKeys | None) -> Any:
        """The URL is always given, so that no variable of the SDK's can move it."""
        provider, endpoint = self._provider, self._endpoint
        options = {**self._options, "base_url": f"{endpoint}{provider.path}"}
        region = clouds.signing_region(endpoint.host) if keys else "us-east-1"  # Only a signature uses it.
        if not provider.client:
            if keys:
                options["provider"] = from_extra("openai.providers", "bedrock").bedrock(
                    endpoint="runtime" if provider.name == "bedrock" else "mantle",
                    region=region,
                    base_url=options.pop("base_url"),
                    credential_provider=lambda: keys,
                )
                del options["api_key"]
            return self._sdk.AsyncOpenAI(**options)
        make = getattr(self._sdk, provider.client)
        options["open_telemetry"] = False
        if provider.cloud == "azure":
            return make(**options)
        if found := provider.cloud == "google" and clouds.VERTEX_PATH.match(endpoint.path):
            options |= {"base_url": endpoint.origin + found[1], "access_token": options["api_key"]}
            del options["api_key"]
            return make(**options, project_id=found[2], region=found[3])
        signs = keys and {
            "api_key": None,
            "aws_access_key": keys.access_key,
            "aws_secret_key": keys.secret_key,
            "aws_session_token": keys.token,
        }
        if provider.name == "bedrock-mantle":
            return make(**options | (signs or {}), aws_region=region)
        # With any middleware, it turns AWS's frames into server-sent events.
        client = make(**options, aws_region=region, middleware=[_unchanged])
        # Afterwards, since it refuses to be made with keys while AWS_BEARER_TOKEN_BEDROCK is set, even to "".
        for name, value in (signs or {}).items():
            setattr(client, name, value)
        return client


async def _unchanged(request: object, send: Callable[[object], Awaitable[object]]) -> object:
    return await send(request)


def _for_platform(body: bytes) -> dict[str, Any]:
    """Bedrock and Vertex refuse a cache mark on the whole request, so it goes on the last block."""
    request: dict[str, Any] = json.loads(body)
    if (mark := request.pop("cache_control", None)) and request["messages"]:
        request["messages"][-1]["content"][-1]["cache_control"] = mark
    return request | {"anthropic_version": API_VERSION}


class _CheckedFrames(httpx2.AsyncByteStream):
    """A frame that fails its checksum is a broken reply, to be asked for again."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        from botocore.eventstream import ParserError

        try:
            async for chunk in self._stream:
                yield chunk
        except (ParserError, ValueError):
            raise Failure("broken", "It sent a frame that could not be read.") from None

    async def aclose(self) -> None:
        await self._stream.aclose()
