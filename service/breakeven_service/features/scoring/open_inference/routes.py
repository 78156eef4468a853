"""The routes of the Open Inference Protocol: health, metadata and inference."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response, params

from breakeven_service.features.scoring.delegation import DelegatedResponse, score_endpoint
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.open_inference import schemas
from breakeven_service.features.scoring.open_inference.signature import input_datatypes, output_datatypes
from breakeven_service.http.control import recheck_access
from breakeven_service.http.routing import ANY_KEY, FILE, PathName, json_body, needs

_ERROR_RESPONSE = {"model": schemas.InferenceError, "description": "An error, as the protocol has them."}
router = APIRouter(
    prefix="/v2", tags=["open inference protocol"], responses={"4XX": _ERROR_RESPONSE, "5XX": _ERROR_RESPONSE}
)


async def _load_live_revision(request: Request, name: PathName) -> LoadedRevision:
    loaded = await score_endpoint(request).live_revision(name, request.scope)
    await recheck_access(request)
    return loaded


LiveRevision = Annotated[LoadedRevision, Depends(_load_live_revision)]


async def _check_version_is_live(
    loaded: LiveRevision, version: Annotated[str, Path(description="The live revision.")]
) -> None:
    loaded.check_is_version(version)


_MODEL_CHECKS = needs("score")
_VERSION_CHECKS = [*needs("score"), Depends(_check_version_is_live)]


@router.get("", dependencies=ANY_KEY)
@router.get("/", include_in_schema=False)
async def server_metadata() -> schemas.ServerMetadata:
    return schemas.ServerMetadata(name="breakeven", version=version("breakeven"), extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def server_ready(request: Request) -> dict[str, bool]:
    """KServe reads `ready`, and the specification names `live`."""
    await request.app.state.live.current()
    return {"ready": True, "live": True}


@router.get("/models/{name}", dependencies=_MODEL_CHECKS)
@router.get("/models/{name}/versions/{version}", dependencies=_VERSION_CHECKS)
async def model_metadata(loaded: LiveRevision) -> schemas.ModelMetadata:
    return schemas.ModelMetadata(
        name=loaded.name,
        versions=[str(loaded.revision)],
        platform="breakeven_policy",
        inputs=_describe_tensors(input_datatypes(loaded)),
        outputs=_describe_tensors(output_datatypes(loaded)),
    )


def _describe_tensors(datatypes: Mapping[str, str]) -> list[schemas.TensorMetadata]:
    """Describes each as one column, with any number of rows."""
    return [schemas.TensorMetadata(name=name, datatype=datatype, shape=[-1, 1]) for name, datatype in datatypes.items()]


@router.get("/models/{name}/ready", dependencies=_MODEL_CHECKS)
@router.get("/models/{name}/versions/{version}/ready", dependencies=_VERSION_CHECKS)
async def model_ready(loaded: LiveRevision) -> schemas.ModelReady:
    return schemas.ModelReady(name=loaded.name, ready=True)


async def infer(request: Request, name: PathName) -> Response:
    """The score route, with tensors."""
    return DelegatedResponse(score_endpoint(request).infer, name)


def _add_infer_route(path: str, checks: Sequence[params.Depends]) -> None:
    router.post(
        path,
        response_model=schemas.InferenceResponse,
        responses={200: {"content": {"application/octet-stream": FILE}}},
        openapi_extra=json_body(schemas.InferenceRequest, "application/octet-stream"),
        dependencies=checks,
    )(infer)


_add_infer_route("/models/{name}/infer", _MODEL_CHECKS)  # the middleware mostly goes to the endpoint without this one
_add_infer_route("/models/{name}/versions/{version}/infer", _VERSION_CHECKS)
