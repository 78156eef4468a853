"""Holds the client's static types to the OpenAPI document, and so `PolicySettings` and `Revision` to the policy spec.

Each side is reduced to the set of JSON types that a field may have, such as {"null", "array of (string)"}.
"""

import copy
import json
import types
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from breakeven import shapes
from breakeven.policy.spec import SETTING_NAMES
from tests.support.loans import ok

SCHEMA_OF_SHAPE = {
    "WarningDetail": "Notice",
    "Dataset": "Dataset",
    "Entity": "Entity",
    "Evaluation": "Evaluation",
    "FileOptions": "FileOptions",
    "HistoryReport": "PastRecordsReport",
    "HistorySummary": "HistorySummary",
    "Job": "Job",
    "ModelSummary": "ModelSummary",
    "OutcomesReport": "OutcomesReport",
    "PolicySettings": "PolicyChange",
    "Preview": "Preview",
    "PreviewSettings": "PreviewRequest",
    "PriorEstimate": "PriorEstimate",
    "Revision": "Policy",
    "ScoreAnswer": "ScoreAnswer",
    "ScoreResult": "ScoreResult",
    "TrainingSettings": "TrainingSettings",
    "Validation": "ValidationView",
    "Version": "Version",
}
REQUEST_SHAPES = {"FileOptions", "PolicySettings", "PreviewSettings", "TrainingSettings"}

# For these the key is left out where the schema has null: by the server, or because a query cannot say null.
SHAPES_THAT_OMIT_NULL = {"Dataset", "FileOptions", "ScoreResult"}

# Every difference that is meant. One that goes away fails the test too.
INTENDED_DIFFERENCES = {
    "PolicySettings": [
        "costs: only the API has null",  # It has no default to reset to, so null is refused later.
        "model: only the API has null",  # The same.
        "note: not in the shape",  # It is no setting, and so is in the client's `Change`.
    ],
    "PreviewSettings": [  # `by`, `dataset` and `target` are arguments of their own.
        "by: not in the shape",
        "costs: only the API has null",
        "dataset: not in the shape",
        "model: only the API has null",
        "note: not in the shape",
        "target: not in the shape",
    ],
    "TrainingSettings": ["positive: only the shape has boolean, integer"],  # The API turns these into text.
}

JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null", Any: "any"}
ANY_OBJECT = "object of (any)"


def container(kind, item_types):
    return f"{kind} of ({' | '.join(sorted(item_types))})"


def union(alternatives):
    json_types = set().union(*alternatives)
    if ANY_OBJECT in json_types:
        return {name for name in json_types if not name.startswith("object of")} | {ANY_OBJECT}
    return json_types


def types_of_annotation(annotation):
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (Union, types.UnionType):
        return union(types_of_annotation(argument) for argument in arguments)
    if origin is Literal:
        return {json.dumps(value) for value in arguments}
    if origin in (list, Sequence):
        return {container("array", types_of_annotation(arguments[0]))}
    if origin in (dict, Mapping):
        return {container("object", types_of_annotation(arguments[1]))}
    if is_typeddict(annotation):
        return {SCHEMA_OF_SHAPE[annotation.__name__]}
    return {JSON_TYPES[annotation]}


def types_of_schema(schema, schemas):
    if "$ref" in schema:
        return types_of_reference(schema["$ref"].rpartition("/")[2], schemas)
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            return union(types_of_schema(branch, schemas) for branch in schema[keyword])
    if "const" in schema:
        return {json.dumps(schema["const"])}
    if "enum" in schema:
        return {json.dumps(value) for value in schema["enum"]}
    if schema.get("type") == "array":
        items = schema.get("prefixItems") or [schema["items"]]
        return {container("array", union(types_of_schema(item, schemas) for item in items))}
    if schema.get("type") == "object":
        values = schema["additionalProperties"]
        return {ANY_OBJECT if values is True else container("object", types_of_schema(values, schemas))}
    return {schema.get("type", "any")}


def types_of_reference(name, schemas):
    """A schema with no shape of its own is a plain dict: of one type if all its fields have that, and else of any."""
    if name in SCHEMA_OF_SHAPE.values():
        return {name}
    field_types = {field.get("type") for field in schemas[name]["properties"].values()}
    if field_types in ({"string"}, {"number"}):
        return {container("object", field_types)}
    return {ANY_OBJECT}


def find_differences(shape_name, schemas):
    shape = getattr(shapes, shape_name)
    annotations = get_type_hints(shape)
    schema = schemas[SCHEMA_OF_SHAPE[shape_name]]
    properties = schema["properties"]
    differences = [f"{name}: not in the API" for name in annotations.keys() - properties.keys()]
    differences += [f"{name}: not in the shape" for name in properties.keys() - annotations.keys()]
    for name in annotations.keys() & properties.keys():
        in_shape = types_of_annotation(annotations[name])
        in_api = types_of_schema(properties[name], schemas)
        if shape_name in SHAPES_THAT_OMIT_NULL and name in shape.__optional_keys__:
            in_api.discard("null")
        if in_shape - in_api:
            differences.append(f"{name}: only the shape has {', '.join(sorted(in_shape - in_api))}")
        if in_api - in_shape:
            differences.append(f"{name}: only the API has {', '.join(sorted(in_api - in_shape))}")
        is_required = name in schema.get("required", ())
        if is_required and name in shape.__optional_keys__:
            differences.append(f"{name}: only the API requires it")
        # An answer also has the fields that have defaults, so only a request may not ask for more than the API.
        if shape_name in REQUEST_SHAPES and not is_required and name in shape.__required_keys__:
            differences.append(f"{name}: only the shape requires it")
    return sorted(differences)


@pytest.fixture
def schemas(server):
    """The document's schemas, and one made of the query parameters of a route that takes just the file options."""
    document = ok(server.get("/openapi.json"))
    parameters = document["paths"]["/v1/policies/{name}/outcomes"]["post"]["parameters"]
    file_options = {parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"}
    return document["components"]["schemas"] | {"FileOptions": {"properties": file_options}}


def test_every_shape_is_compared():
    names = {name for name, value in vars(shapes).items() if is_typeddict(value)}
    assert names == {*SCHEMA_OF_SHAPE, "ScoreHead", "_SettingsWithoutPrior"}
    assert shapes.ScoreHead.__annotations__.items() <= shapes.ScoreAnswer.__annotations__.items()


@pytest.mark.parametrize("shape_name", SCHEMA_OF_SHAPE)
def test_a_shape_has_the_fields_and_types_of_the_api(schemas, shape_name):
    assert find_differences(shape_name, schemas) == INTENDED_DIFFERENCES.get(shape_name, [])


def test_the_settings_are_those_of_the_spec():
    assert shapes.PolicySettings.__annotations__.keys() == {"model", "version", *SETTING_NAMES}
    assert shapes.Revision.__annotations__.keys() >= SETTING_NAMES


@pytest.mark.parametrize(
    ("field", "schema", "expected"),
    [
        ("cost_unit", None, ["cost_unit: not in the API"]),
        ("owner", {"type": "string"}, ["owner: not in the shape"]),
        ("version", {"type": "number"}, ["version: only the API has number", "version: only the shape has integer"]),
        ("summary", {"anyOf": [{"type": "string"}, {"type": "null"}]}, ["summary: only the API has null"]),
        ("on_store_failure", {"enum": ["fail", "answer", "retry"]}, ['on_store_failure: only the API has "retry"']),
        (
            "classes",
            {"type": "array", "items": {"type": "integer"}},
            ["classes: only the API has array of (integer)", "classes: only the shape has array of (string)"],
        ),
    ],
)
def test_a_missing_field_or_a_wrong_type_is_caught(schemas, field, schema, expected):
    altered = copy.deepcopy(schemas)
    if schema is None:
        del altered["Policy"]["properties"][field]
    else:
        altered["Policy"]["properties"][field] = schema
    assert find_differences("Revision", altered) == expected


def test_a_field_that_is_wrongly_optional_is_caught(schemas):
    altered = copy.deepcopy(schemas)
    altered["ScoreAnswer"]["required"].append("stale")
    assert find_differences("ScoreAnswer", altered) == ["stale: only the API requires it"]
