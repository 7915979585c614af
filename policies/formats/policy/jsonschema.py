"""The policy's JSON Schema, for editors. It checks shapes and words; the loader also checks across keys."""

from typing import Any

import msgspec
from msgspec import inspect

from policies.base.durations import DURATION_PATTERN
from policies.formats.policy.dump import written
from policies.formats.policy.nulls import NEVER_NULL
from policies.formats.policy.written import WrittenPolicy, WrittenRule
from policies.formats.reader import choices, extra, is_duration, type_info
from policies.rules.registry import RULE_KINDS
from policies.spec.policy import KIND

Schema = dict[str, Any]

# An editor has retyped `2024` or `no` by the time that it validates them.
_TEXT = {"type": ["string", "number", "boolean"]}


def _any_of(options: list[Schema]) -> Schema:
    return options[0] if len(options) == 1 else {"anyOf": options}


def _of_one(info: inspect.Type, field: inspect.Field) -> Schema:
    match info:
        case inspect.StructType():
            return _of_struct(info)
        case inspect.VarTupleType(item_type=item):
            # A list that may be left out may not be left empty.
            filled = field.default is None or extra(field).get("filled")
            return {"type": "array", "items": _of(item, field)} | ({"minItems": 1} if filled else {})
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _TEXT}
        case inspect.LiteralType(values=values):
            return {"enum": [*values, True, False] if "True" in values else [*values]}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType(ge=least):
            return {"type": "integer"} | ({} if least is None else {"minimum": least})
    if is_duration(info):
        return {"type": ["string", "number"], "pattern": DURATION_PATTERN, "minimum": 0, "maximum": 0}
    return {"enum": [*words]} if (words := extra(field).get("words")) else dict(_TEXT)


def _of(info: inspect.Type, field: inspect.Field, *, nullable: bool = False) -> Schema:
    return _any_of([*(_of_one(choice, field) for choice in choices(info)), *[{"type": "null"}] * nullable])


def _of_field(field: inspect.Field) -> Schema:
    key = field.encode_name
    assert isinstance(field.type, inspect.Metadata), f"{key} needs a description"
    schema = _of(field.type, field, nullable=not field.required and key not in NEVER_NULL)
    if field.default not in (msgspec.NODEFAULT, None):
        schema["default"] = written(field, field.default)
    return (field.type.extra_json_schema or {}) | schema


def _of_struct(info: inspect.StructType) -> Schema:
    schema: Schema = {
        "type": "object",
        "properties": {field.encode_name: _of_field(field) for field in info.fields},
        "required": [field.encode_name for field in info.fields if field.required],
        "additionalProperties": False,
    }
    if info.cls is WrittenRule:
        # Beside another kind, a null is absent; alone, it stands for {}.
        given = [{"required": [kind], "properties": {kind: {"type": "object"}}} for kind in RULE_KINDS]
        schema["anyOf"] = [{"oneOf": given}, {"oneOf": [{"required": [kind]} for kind in RULE_KINDS]}]
    return schema


def json_schema() -> Schema:
    info = type_info(WrittenPolicy)
    assert isinstance(info, inspect.StructType)
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": KIND} | _of_struct(info)
