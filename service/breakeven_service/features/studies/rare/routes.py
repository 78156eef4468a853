"""The route for a version's rules. Those that queue a job are declared in `rare_cases.py` and `associations.py`."""

from breakeven_service.features.studies.rare import operations
from breakeven_service.features.studies.rare.schemas import Rules
from breakeven_service.http.routing import Db, PathName, PathNumber, needs, router_for

router = router_for("rare cases", "/v1")


@router.get("/models/{name}/versions/{version}/rules", dependencies=needs("read"))
def list_rules(database: Db, name: PathName, version: PathNumber) -> Rules:
    """The rules of a version that a rule learner trained, in the table's own names and units."""
    return operations.list_rules(database, name, version)
