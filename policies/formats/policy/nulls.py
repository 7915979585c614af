"""What a null means in a policy. One that is written out is absent; a blank may have lost its value."""

from collections.abc import Collection, Mapping

from msgspec import inspect

from policies.base.selectors import Requirement
from policies.formats.documents import is_null, line_of
from policies.formats.errors import PolicyError
from policies.formats.policy.written import WrittenRule
from policies.formats.reader import Entry, extra, type_info
from policies.rules.registry import RULE_KINDS
from policies.spec.problems import all_or_none

# Tools write an empty list as `null`, so here even a written-out null could mean "match nothing".
NEVER_NULL = ("include",)


def _may_be_blank(struct: type, field: inspect.Field) -> bool:
    # Kubernetes' own type has no marks. Its `values` are demanded later, if the operator takes any.
    return struct is Requirement or bool(extra(field).get("may_be_blank"))


def policy_nulls(struct: type, found: Mapping[str, Entry], source: str) -> Collection[str]:
    info = type_info(struct)
    assert isinstance(info, inspect.StructType)
    optional = {field.encode_name: field for field in info.fields if not field.required}
    nulls = {key: entry for key, entry in found.items() if key in optional and is_null(entry.value)}
    blank = [key for key, entry in nulls.items() if not entry.value.value]
    for key, entry in nulls.items():
        if key in NEVER_NULL:
            raise PolicyError(source, line_of(entry.key), all_or_none(key))
        if key in blank and not _may_be_blank(struct, optional[key]):
            cause = f"`{key}` is empty, and without its value more pods could go; fill it in or remove it"
            raise PolicyError(source, line_of(entry.key), cause)
    if struct is not WrittenRule:
        return ()
    kinds = [key for key in found if key in RULE_KINDS]
    return [key for key in kinds if key in blank or (key in nulls and len(kinds) == 1)]
