from tests.support.interfaces import policy, small_chunks  # noqa: F401
