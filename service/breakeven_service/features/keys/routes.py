"""The routes of keys, and the one that describes the caller."""

from breakeven_service.auth.caller import LOCAL
from breakeven_service.db.pages import Page
from breakeven_service.features.keys import operations
from breakeven_service.features.keys.schemas import CallerView, Key, KeyRequest, NewKey
from breakeven_service.http.routing import ANY_KEY, CurrentCaller, Db, Paged, PathName, needs, router_for

router = router_for("keys", "/v1/keys")
caller_router = router_for("keys", "/v1/caller")


@caller_router.get("", dependencies=ANY_KEY)
def get_caller(caller: CurrentCaller) -> CallerView:
    """Whose key this is, and what it may do. Any key may ask."""
    policies = None if caller.policies is None else sorted(caller.policies)
    return CallerView(name=caller.name, scopes=sorted(caller.scopes), policies=policies, has_key=caller is not LOCAL)


@router.post("", status_code=201, dependencies=needs("admin"))
def create_key(database: Db, request: KeyRequest) -> NewKey:
    """From the first key on, every request needs one, on loopback too."""
    return operations.create_key(database, request)


@router.get("", dependencies=needs("admin"))
def list_keys(database: Db, query: Paged) -> Page[Key]:
    return operations.list_keys(database, query)


@router.get("/{name}", dependencies=needs("admin"))
def get_key(database: Db, name: PathName) -> Key:
    return operations.get_key(database, name)


@router.post("/{name}/revoke", dependencies=needs("admin"))
def revoke_key(database: Db, name: PathName) -> Key:
    return operations.revoke_key(database, name)
