"""What podsweep asks of each kind of rule."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

from policies.records.base import Kind, Source
from policies.records.marks import Markable
from policies.records.pod import PODS
from policies.spec.advice import Advice
from policies.spec.needs import Need
from policies.spec.policy import Policy, Protection, Rule
from policies.spec.problems import Problems
from policies.spec.verdict import Answer, Hold, Skip, Verdict
from policies.spec.writes import Write
from policies.store.view import View

R = TypeVar("R", bound=Markable)


class Case(NamedTuple, Generic[R]):
    """One object before one rule."""

    record: R
    rule: Rule
    view: View
    policy: Policy
    now: float


class Pods(Flag):
    NONE = 0
    FINISHED = auto()
    LIVE = auto()  # caching these costs most of the memory, so it is done only if a rule needs them


@dataclass(frozen=True, kw_only=True)
class Traits:
    key: str  # in the policy file
    doc: str
    removal: Write | None  # None for a kind that removes nothing, which is asked about every object
    removes: Pods
    takes: tuple[Source[Markable], ...] = (PODS,)
    protections: frozenset[Protection] = frozenset()  # its defaults
    by_health: bool = False  # it judges pods by their health, of which an outage says nothing
    # For a kind that carries out its owners' own cleanup setting: those owners, and that setting's name.
    owners: tuple[Kind, ...] = ()
    setting: str = ""


class _Varying(NamedTuple):
    usual: Traits
    vary: Callable[[Any, Traits], Traits]

    def __get__(self, body: object, _kind: type) -> Traits:
        return self.usual if body is None else vars(body).setdefault("traits", self.vary(body, self.usual))


def varying(usual: Traits, vary: Callable[[Any, Traits], Traits]) -> Traits:
    """The `traits` of a kind whose keys change them. The class has the usual ones, and each rule its own."""
    return cast("Traits", _Varying(usual, vary))


class RuleKind(Generic[R]):
    """A subclass is also a `Section`, whose fields are the kind's keys. It is listed in `rules/registry.py`.

    It says only whether it claims an object, and how long that waits. `decide()` adds scope, protections, the
    owner guard, gates, the label and dry runs.
    """

    __slots__ = ()
    traits: ClassVar[Traits]

    # Deciding.

    @abstractmethod
    def skips(self, record: R, now: float) -> Skip | None:
        """Why the rule is not for this object, judged from the object alone."""

    @abstractmethod
    def answer(self, case: Case[R]) -> Answer:
        """For an object that is in the rule's scope, and that it does not skip."""

    def gate(self, case: Case[R]) -> Hold | None:
        """Why an object that is due under this rule must still wait."""
        return None

    def archived(self, case: Case[R]) -> bool:
        """Whether podsweep's own stored state shows that the archive has acknowledged the object."""
        return False

    def unhealthy_for(self) -> float:
        """How long a pod must be unwell before the rule claims it. That starts afresh after an outage."""
        return 0.0

    def begun(self, case: Case[R]) -> bool:
        """Whether it is one of several objects that go together, and whose removal must not stop halfway."""
        return False

    def lingers(self, record: R) -> bool:
        """Whether its label and clock outlast a match for a while."""
        return False

    def frees(self, record: R) -> bool:
        """Whether it may have a write for this object although that is being deleted."""
        return False

    def always_claims(self, record: R) -> bool:
        """Whether the object alone shows that the rule has it at any age. Retention counts without those."""
        return False

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        """The permissions that it needs beyond those that follow from its traits."""
        return ()

    # Checking a policy.

    def problems(self) -> Problems:
        """Errors in its keys."""
        return iter(())

    def rule_problems(self, rule: Rule) -> Problems:
        """The rule's other keys that make no sense with this kind."""
        return iter(())

    def contradictions(self, rule: Rule) -> Iterable[str]:
        """Why the rule can never claim anything."""
        return ()

    def warnings(self, rule: Rule) -> Iterable[str]:
        """Each continues "rule NAME"."""
        return ()

    def shadowed_by(self, earlier: "RuleKind[Any]") -> bool:
        """Whether the earlier body claims all that this one would, scope and protections aside."""
        return earlier.traits.removal is None or earlier == self

    # Explaining.

    def advice(self, rule: Rule, record: R, verdict: Verdict) -> Iterable[Advice]:
        """For an object that the rule has claimed."""
        return ()
