"""The routes under /v1/policies that read and change a policy. A route's docstring is published in OpenAPI."""

from typing import Annotated

from fastapi import Depends, Header, Query, Response

from breakeven._base.serialisation import pack
from breakeven_service.db.pages import Page
from breakeven_service.features.policies import operations
from breakeven_service.features.policies.download import build_policy_file
from breakeven_service.features.policies.guards import format_etag
from breakeven_service.features.policies.operations import Author
from breakeven_service.features.policies.schemas import CostTable, Policy, PolicyChange, Rollback, WholePolicy
from breakeven_service.http.routing import (
    FILE,
    REPORT,
    CurrentCaller,
    Db,
    Paged,
    PathName,
    PathNumber,
    needs,
    router_for,
)

router = router_for("policies", "/v1/policies")


async def _read_author(
    caller: CurrentCaller,
    if_match: Annotated[str | None, Header(description="The ETag last read; a stale one is a 412.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*` makes a policy that exists a 412.")] = None,
    accept_new_fields: Annotated[bool, Query(description="Allow a change that needs more from callers.")] = False,
) -> Author:
    """Who is changing a policy, with the conditions from the request's headers and query."""
    return Author(
        name=caller.name,
        is_limited=caller.is_limited,
        if_match=if_match,
        if_none_match=if_none_match,
        accept_new_fields=accept_new_fields,
    )


CurrentAuthor = Annotated[Author, Depends(_read_author)]


def _add_etag(response: Response, policy: Policy) -> Policy:
    """Puts the policy's ETag on the response, and returns the policy."""
    response.headers["ETag"] = format_etag(policy.revision)
    return policy


@router.put("/{name}", responses={201: {"model": Policy, "description": "A new policy."}}, dependencies=needs("write"))
def set_policy(database: Db, name: PathName, body: WholePolicy, author: CurrentAuthor, response: Response) -> Policy:
    """Holds from the next request, on every worker. Nothing is retrained."""
    saved = operations.change_policy(database, name, body, author)
    response.status_code = 201 if saved.is_new else 200
    return _add_etag(response, saved.policy)


@router.patch("/{name}", dependencies=needs("write"))
def change_policy(
    database: Db, name: PathName, body: PolicyChange, author: CurrentAuthor, response: Response
) -> Policy:
    """Holds from the next request, on every worker. Nothing is retrained."""
    return _add_etag(response, operations.change_policy(database, name, body, author).policy)


@router.post("/{name}/rollback", dependencies=needs("write"))
def roll_back(database: Db, name: PathName, body: Rollback, author: CurrentAuthor, response: Response) -> Policy:
    """Makes a new revision that decides as an earlier one did. What is stored stays as it is, unless asked."""
    return _add_etag(response, operations.roll_back(database, name, body, author))


@router.get("", dependencies=needs("read"))
def list_policies(database: Db, caller: CurrentCaller, query: Paged) -> Page[Policy]:
    return operations.list_policies(database, query, caller.policies)


@router.get("/{name}", dependencies=needs("read"))
def get_policy(database: Db, name: PathName, response: Response) -> Policy:
    return _add_etag(response, operations.get_policy(database, name))


@router.get("/{name}/revisions", dependencies=needs("read"))
def list_revisions(database: Db, name: PathName, query: Paged) -> Page[Policy]:
    """Oldest first."""
    return operations.list_revisions(database, name, query)


@router.get("/{name}/revisions/{revision}", dependencies=needs("read"))
def get_revision(database: Db, name: PathName, revision: PathNumber) -> Policy:
    return operations.get_policy(database, name, revision)


@router.get(
    "/{name}/download",
    response_class=Response,
    responses={200: {"content": {"application/gzip": FILE}}},
    dependencies=[*needs("read"), REPORT],
)
def download_policy(
    database: Db,
    name: PathName,
    caller: CurrentCaller,
    revision: Annotated[int | None, Query(ge=1, lt=2**31, description="Default: the live one.")] = None,
) -> Response:
    """One file that decides with no server: the model, the rule and typical values, as data.

    A key that is limited to some policies is refused if the model holds training rows.
    """
    policy_file = build_policy_file(database, name, revision, caller)
    file_name = f"{name}-{policy_file.head['revision']}.policy"
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(pack(policy_file), headers=headers, media_type="application/gzip")


@router.get("/{name}/revisions/{revision}/costs", dependencies=needs("read"))
def get_cost_table(database: Db, name: PathName, revision: PathNumber) -> CostTable:
    """The full matrix, however the costs were spelled."""
    return operations.get_cost_table(database, name, revision)


@router.delete("/{name}", status_code=204, dependencies=needs("write"))
def delete_policy(
    database: Db,
    name: PathName,
    author: CurrentAuthor,
    caller: CurrentCaller,
    purge: Annotated[bool, Query(description="Delete its stored decisions too; needs `admin`.")] = False,
) -> None:
    """Deletes its revisions too, and any history."""
    caller.require("admin" if purge else "write")
    operations.delete_policy(database, name, author, purge=purge)
