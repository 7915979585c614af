"""podsweep's label, and the objects that can carry it."""

from collections.abc import Mapping
from typing import Self

import msgspec

from policies.base import names
from policies.base.times import parse_time
from policies.records.base import Json, Labelled, Meta, decode_object, share
from policies.records.depth import at_any_depth

ARGO_NODE_NAME = "workflows.argoproj.io/node-name"  # hashed to find a step, so needed in full
_UNANSWERED: Mapping[str, bool | str] = {}


class Mark(msgspec.Struct, frozen=True, gc=False):
    """podsweep's label and its annotations. Anyone can write them, so they are never authority."""

    by: str
    rule: str
    since: float | None
    delete_after: float | None
    lapsed: float | None = None  # when it last stopped matching its rule


class _Answered(Labelled, frozen=True, gc=False, kw_only=True):
    # To the policy's `when` expressions, by each one's key: true, false, or what went wrong.
    answers: Mapping[str, bool | str] = msgspec.field(default_factory=lambda: _UNANSWERED)


class Markable(_Answered, frozen=True, gc=False):
    """`labels` and `annotations` leave out the mark, so that writing it changes no selector's answer."""

    mark: Mark | None
    finalizers: tuple[str, ...]
    created: float

    def with_metadata(self, raw: Json) -> Self:
        """This object after a patch of its metadata, given the server's reply."""
        meta = at_any_depth(decode_object, raw).metadata
        labels, annotations, mark = split_mark(meta)
        finalizers = share(meta.finalizers or ())
        # Expressions do not see the mark. After any other change, the answers come with the watch's event.
        same = (labels, annotations, finalizers) == (self.labels, self.annotations, self.finalizers)
        return msgspec.structs.replace(
            self,
            version=meta.resource_version,
            labels=labels,
            annotations=annotations,
            mark=mark,
            finalizers=finalizers,
            answers=self.answers if same else _UNANSWERED,
        )


def split_mark(meta: Meta) -> tuple[Mapping[str, str], Mapping[str, str], Mark | None]:
    labels, annotations = meta.label_map(), meta.annotation_map(whole=ARGO_NODE_NAME)
    if names.MARKED not in labels:
        return labels, annotations, None
    times = (
        parse_time(annotations[key]) if key in annotations else None for key in names.MARK_ANNOTATIONS[1:]
    )
    return (
        {key: value for key, value in labels.items() if key != names.MARKED},
        {key: value for key, value in annotations.items() if key not in names.MARK_ANNOTATIONS},
        Mark(labels[names.MARKED], annotations.get(names.RULE, ""), *times),
    )
