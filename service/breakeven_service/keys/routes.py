from breakeven_service.keys import operations
from breakeven_service.keys.schemas import Key, KeyRequest, NewKey
from breakeven_service.storage.pages import Page
from breakeven_service.web.routing import Db, Paged, PathName, needs, router_for

router = router_for("keys", "/v1/keys")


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
