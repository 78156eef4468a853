"""The errors that only a service has."""

from breakeven.errors import BreakevenError


class Unauthorized(BreakevenError):
    """The request has no valid key."""


class Forbidden(BreakevenError):
    """The caller may not do this."""


class PreconditionFailed(BreakevenError):
    """The resource changed since the caller read it."""


class Unavailable(BreakevenError):
    """The same request may succeed later."""


class Failure(BreakevenError):
    """A fault on our side, or in how the service is set up."""
