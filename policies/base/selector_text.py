"""Label selectors as one line of text, as in an API query or descheduler's `nodeSelector`."""

import re

from policies.base.selectors import Requirement, Selector
from policies.base.text import quoted

_WORD = r"[^\s,()!=<>]"
_TERM = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++)(?:
            \s*+(?P<sign>==?|!=)\s*+(?P<value>{_WORD}*+)
          | \s*+(?P<order>[<>])\s*+-?[0-9]++
          | \s++(?P<set>in|notin)\s*+\((?P<values>[^()]*+)\)
        )?
    )\s*+(?:,(?=\s*+\S)|\Z)""",
    re.VERBOSE,
)


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
    if term["set"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(term["key"], "In" if term["set"] == "in" else "NotIn", values)
    return Requirement(term["key"], "Exists")


def parse_selector(text: str) -> tuple[Selector, bool]:
    """The selector, and whether it is exact: of `a>1` it keeps only that `a` exists. Raises ValueError."""
    text, at, terms = text.strip(), 0, []
    while at < len(text):
        if not (term := _TERM.match(text, at)):
            raise ValueError(f"{quoted(text[at:])} is not like `a=b`, `a!=b`, `a in (b,c)`, `a` or `!a`")
        terms.append(term)
        at = term.end()
    selector = Selector(match_expressions=tuple(map(_requirement, terms)))
    if problem := selector.problem():
        raise ValueError(problem)
    return selector, not any(term["order"] for term in terms)
