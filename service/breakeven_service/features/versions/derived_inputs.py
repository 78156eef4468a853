"""What a version says of the inputs that its model derives: codes, combinations of them, and gaps between dates."""

from typing import Any

from breakeven.model.form import CodePosition, Model
from breakeven_service.features.versions.schemas import CodeView, GapView


def describe_derived_inputs(model: Model) -> dict[str, Any]:
    """The `codes` and `gaps` of a version's details, as JSON."""
    names = [feature.name for feature in model.extended_features]
    # With several classes, each has tables of its own.
    min_rows: dict[tuple[int, ...], int] = {}
    for column in model.columns:
        if isinstance(column, CodePosition):
            min_rows[column.features] = min(column.min_rows, min_rows.get(column.features, column.min_rows))
    codes = [
        CodeView(columns=[names[index] for index in features], min_rows=min_rows[features])
        for features in sorted(min_rows, key=lambda features: (len(features), features))
    ]
    gaps = [
        GapView(start=names[gap.start], end=names[gap.end], whole_days=gap.day_start is not None) for gap in model.gaps
    ]
    return {"codes": [code.model_dump() for code in codes], "gaps": [gap.model_dump() for gap in gaps]}
