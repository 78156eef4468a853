"""Who is calling, and what they may do."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, get_args

from breakeven.errors import Forbidden, quote, quote_all

KeyScope = Literal["score", "metrics", "read", "write", "admin"]
SCOPES: tuple[KeyScope, ...] = get_args(KeyScope)
HOW_TO_MAKE_A_KEY = "To make one, run `breakeven keys create NAME --scope admin` there, or set BREAKEVEN_API_KEY."

_IMPLIED: dict[str, Iterable[str]] = {"admin": SCOPES, "write": ["read", "metrics"], "read": ["metrics"]}


@dataclass(frozen=True)
class Caller:
    """With `policies`, it is limited to those, and to reading about the `models` that they use."""

    name: str
    scopes: frozenset[str]
    policies: frozenset[str] | None = None
    models: frozenset[str] = frozenset()

    @classmethod
    def of(cls, name: str, scopes: Iterable[str]) -> Self:
        return cls(name, frozenset(each for scope in scopes for each in (scope, *_IMPLIED.get(scope, ()))))

    def require(self, scope: str, policy: str | None = None) -> None:
        if scope not in self.scopes:
            raise Forbidden(
                "scope_required", f"The key {quote(self.name)} lacks the scope {quote(scope)}. Use a key that has it."
            )
        if self.policies is not None and policy is not None and policy not in self.policies:
            raise self.out_of_reach()

    def out_of_reach(self, more: str = "") -> Forbidden:
        detail = (
            f"The key {quote(self.name)} is limited to the policies {quote_all(sorted(self.policies or ()))}{more}."
        )
        return Forbidden("key_limited", f"{detail} Use another key.")


# No stored key can have these names, which start with a bracket.
LOCAL = Caller.of("(local)", ["admin"])
FIRST_ADMIN = Caller.of("(BREAKEVEN_API_KEY)", ["admin"])


def hash_of(key: bytes) -> str:
    """A fast hash is enough: a stored key is 256 random bits."""
    return hashlib.sha256(key).hexdigest()
