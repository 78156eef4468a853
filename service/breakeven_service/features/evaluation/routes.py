"""The routes that preview and evaluate. Each takes an optional body. A route's docstring is published in OpenAPI."""

from breakeven_service.features.evaluation import operations
from breakeven_service.features.evaluation.schemas import (
    Evaluation,
    Hull,
    HullRequest,
    PolicyEvaluationRequest,
    Preview,
    PreviewRequest,
    Sensitivity,
    SensitivityRequest,
    VersionEvaluationRequest,
)
from breakeven_service.http.routing import REPORT, CurrentCaller, Db, PathName, PathNumber, needs, router_for

router = router_for("evaluation", "/v1")


@router.post("/policies/{name}/preview", dependencies=[*needs("read"), REPORT])
def preview_change(database: Db, caller: CurrentCaller, name: PathName, body: PreviewRequest | None = None) -> Preview:
    """Today's actions and those after a PATCH, costed on the same rows under the proposed costs and prior."""
    return operations.preview_change(database, name, body or PreviewRequest(), is_limited=caller.is_limited)


@router.post("/policies/{name}/evaluation", dependencies=[*needs("read"), REPORT])
def evaluate_policy(
    database: Db, caller: CurrentCaller, name: PathName, body: PolicyEvaluationRequest | None = None
) -> Evaluation:
    """Cost, metrics and curves, on rows as they are, or weighted to a prior that was stated."""
    return operations.evaluate_policy(database, name, body or PolicyEvaluationRequest(), is_limited=caller.is_limited)


@router.post("/models/{name}/versions/{version}/evaluation", dependencies=[*needs("read"), REPORT])
def evaluate_version(
    database: Db, name: PathName, version: PathNumber, body: VersionEvaluationRequest | None = None
) -> Evaluation:
    """The same, with no policy."""
    return operations.evaluate_version(database, name, version, body or VersionEvaluationRequest())


@router.post("/models/{name}/versions/{version}/sensitivity", dependencies=[*needs("read"), REPORT])
def version_sensitivity(
    database: Db, name: PathName, version: PathNumber, body: SensitivityRequest | None = None
) -> Sensitivity:
    """The cut, cost and flag rate over a range of ratios and priors, and the regret of assuming a wrong ratio."""
    return operations.analyse_version_sensitivity(database, name, version, body or SensitivityRequest())


@router.post("/models/{name}/hull", dependencies=[*needs("read"), REPORT])
def model_hull(database: Db, name: PathName, body: HullRequest | None = None) -> Hull:
    """Which version is best over which range of ratios: the ROC convex hull."""
    return operations.build_model_hull(database, name, body or HullRequest())
