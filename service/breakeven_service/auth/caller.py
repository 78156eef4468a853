"""Who is calling, and what they may do."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, get_args

from breakeven.errors import Forbidden, quote, quote_all
from breakeven_service.core.context import Credential

KeyScope = Literal["score", "metrics", "read", "write", "admin"]
SCOPES: tuple[KeyScope, ...] = get_args(KeyScope)
HOW_TO_MAKE_A_KEY = "To make one, run `breakeven keys create NAME --scope admin` there, or set BREAKEVEN_API_KEY."

_IMPLIED_SCOPES: dict[str, Iterable[str]] = {"admin": SCOPES, "write": ["read", "metrics"], "read": ["metrics"]}


@dataclass(frozen=True)
class Caller:
    """The holder of a key.

    With `policies`, the key is *limited*: to those policies, and to reading about the `models` that they use.
    """

    name: str
    credential: Credential
    scopes: frozenset[str]
    policies: frozenset[str] | None = None
    models: frozenset[str] = frozenset()

    @classmethod
    def with_scopes(cls, name: str, credential: Credential, scopes: Iterable[str]) -> Self:
        """A caller who has these scopes, and those that they imply."""
        granted = set()
        for scope in scopes:
            granted.add(scope)
            granted.update(_IMPLIED_SCOPES.get(scope, ()))
        return cls(name, credential, frozenset(granted))

    @property
    def is_limited(self) -> bool:
        return self.policies is not None

    def require(self, scope: str, policy: str | None = None) -> None:
        """Raises Forbidden unless the key has the scope, and may use the policy."""
        if scope not in self.scopes:
            raise Forbidden(
                "scope_required",
                f"The key {quote(self.name)} lacks the scope {quote(scope)}.",
                remedy="Use a key that has it.",
                parts={"key": self.name, "scope": scope},
            )
        if self.policies is not None and policy is not None and policy not in self.policies:
            raise self.limited_key_error()

    def limited_key_error(self, forbidden_fields: list[str] | None = None) -> Forbidden:
        """The error for a limited key that reaches further: by its path, or by these fields of its body."""
        policies = sorted(self.policies or ())
        cause = f"The key {quote(self.name)} is limited to the policies {quote_all(policies)}"
        if forbidden_fields:
            cause += f", and may not name that {quote_all(forbidden_fields)}"
        parts = {"key": self.name, "policies": policies}
        return Forbidden("key_limited", f"{cause}.", remedy="Use another key.", parts=parts)


# No stored key can have these names, which start with a bracket.
LOCAL = Caller.with_scopes("(local)", Credential("none"), ["admin"])  # anyone on this machine, until there is a key
FIRST_ADMIN = Caller.with_scopes("(BREAKEVEN_API_KEY)", Credential("settings"), ["admin"])


def hash_key(key: bytes) -> str:
    """What is stored of a key. A fast hash is enough, because a stored key is 256 random bits."""
    return hashlib.sha256(key).hexdigest()
