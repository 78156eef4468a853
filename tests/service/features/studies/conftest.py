from tests.support.interfaces import policy  # noqa: F401
