"""The errors and warnings that geoppd raises. A message gives the offending value and the remedy."""

from geoppd.base.file_names import without_secrets


class _Shareable(Exception):
    """Its message holds no URL's password or token, whoever wrote it."""

    def __init__(self, message: str = "") -> None:
        Exception.__init__(self, without_secrets(str(message)))


class GeoppdError(_Shareable):
    """Base of every error that a user can put right."""


class SettingError(GeoppdError, ValueError):
    """An option is malformed, out of range or at odds with another."""


class InputError(GeoppdError, OSError):
    """An image, layer, table or model cannot be read or understood."""


class OutputError(GeoppdError, OSError):
    """A result cannot be written where it was asked for."""


class GeoppdWarning(_Shareable, UserWarning):
    """The work went ahead, on an assumption that the user should check."""
