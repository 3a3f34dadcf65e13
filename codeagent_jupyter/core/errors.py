"""Failures that a user can act on. Each message names the cause and what to do next."""


class AgentError(Exception):
    """A turn or command failed. The message is complete by itself, so hosts show no traceback."""


class UsageError(AgentError):
    """A prompt, flag or command was not understood."""


class SettingsError(AgentError):
    """A setting or settings file is malformed."""


class ProviderError(AgentError):
    """The model could not be reached, or did not finish its reply."""


class PromptTooLong(ProviderError):
    """The request does not fit the model's window, whatever the provider calls that."""

    def __init__(self, message: str, *, tokens: int | None = None, limit: int | None = None) -> None:
        super().__init__(message)
        self.tokens = tokens
        self.limit = limit


class MalformedToolCall(ProviderError):
    """The provider rejected a tool call that the model wrote. The model can be told, and try again."""


class Denied(Exception):
    """A call will not run. The model is told the message."""


class ToolError(Exception):
    """Raise this in a tool to give the model a message with no traceback."""
