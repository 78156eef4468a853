from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response

from breakeven.errors import NotFound, quote
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.open_inference import schemas
from breakeven_service.features.scoring.open_inference.batch import inputs_of, outputs_of
from breakeven_service.features.scoring.routes import DelegatedResponse
from breakeven_service.http.routing import ANY_KEY, FILE, PathName, json_body, needs

_ERROR = {"model": schemas.InferenceError, "description": "An error, as the protocol has them."}
router = APIRouter(prefix="/v2", tags=["open inference protocol"], responses={"4XX": _ERROR, "5XX": _ERROR})


async def _live(request: Request, name: PathName) -> LoadedRevision:
    compiled: LoadedRevision = await request.app.state.score.compiled(name, request.scope)
    return compiled


Live = Annotated[LoadedRevision, Depends(_live)]


async def _is_live(compiled: Live, version: Annotated[str, Path(description="The live revision.")]) -> None:
    """A caller that could name an earlier revision would go on deciding by costs that were changed."""
    if version != str(compiled.revision):
        detail = f"Only the live revision of {quote(compiled.name)} is served, which is {compiled.revision}."
        raise NotFound("revision_not_live", f"{detail} Leave the version out of the URL.")


_SCORING, _OF_A_VERSION = needs("score"), [*needs("score"), Depends(_is_live)]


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


@router.get("/models/{name}", dependencies=_SCORING)
@router.get("/models/{name}/versions/{version}", dependencies=_OF_A_VERSION)
async def model_metadata(compiled: Live) -> schemas.ModelMetadata:
    inputs, outputs = (
        [schemas.TensorMetadata(name=name, datatype=datatype, shape=[-1, 1]) for name, datatype in tensors.items()]
        for tensors in (inputs_of(compiled), outputs_of(compiled))
    )
    versions = [str(compiled.revision)]
    return schemas.ModelMetadata(
        name=compiled.name, versions=versions, platform="breakeven_policy", inputs=inputs, outputs=outputs
    )


@router.get("/models/{name}/ready", dependencies=_SCORING)
@router.get("/models/{name}/versions/{version}/ready", dependencies=_OF_A_VERSION)
async def model_ready(compiled: Live) -> schemas.ModelReady:
    return schemas.ModelReady(name=compiled.name, ready=True)


async def infer(request: Request, name: PathName) -> Response:
    """The score route, with tensors."""
    return DelegatedResponse(request.app.state.score.infer, name)  # the gate mostly goes there without this route


for _path, _checks in (("", _SCORING), ("/versions/{version}", _OF_A_VERSION)):
    router.post(
        f"/models/{{name}}{_path}/infer",
        response_model=schemas.InferenceResponse,
        responses={200: {"content": {"application/octet-stream": FILE}}},
        openapi_extra=json_body(schemas.InferenceRequest, "application/octet-stream"),
        dependencies=_checks,
    )(infer)
