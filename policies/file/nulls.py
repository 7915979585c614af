"""What a null means in a policy. One that is written out is absent; a blank may have lost its value."""

from collections.abc import Collection, Mapping

from msgspec import inspect

from policies.file.documents import is_null, line_of
from policies.file.errors import PolicyError
from policies.file.problems import all_or_none
from policies.file.reader import Entry, type_info
from policies.file.schema import MAY_BE_BLANK, RULE_KINDS, Rule
from policies.selectors import Requirement

# Tools write an empty list as `null`, so here even a written-out null could mean "match nothing".
NEVER_NULL = ("include",)


def _may_be_blank(struct: type, field: inspect.Field) -> bool:
    # Kubernetes' own type has no marks. Its `values` are demanded later, if the operator takes any.
    return struct is Requirement or (
        isinstance(field.type, inspect.Metadata) and bool((field.type.extra or {}).get(MAY_BE_BLANK))
    )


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
    if struct is not Rule:
        return ()
    kinds = [key for key in found if key in RULE_KINDS]
    return [key for key in kinds if key in blank or (key in nulls and len(kinds) == 1)]
