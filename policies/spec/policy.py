"""The policy, as typed, immutable values. Field names are the file's keys in camel case."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from policies.base.selectors import Selector
from policies.expressions.expression import Expression, compiled
from policies.spec.brakes import Brakes
from policies.spec.keys import Count, Duration, Filter, Section, Status, doc
from policies.spec.limits import Limits
from policies.spec.overrides import Overrides
from policies.spec.schedule import Schedule

if TYPE_CHECKING:
    from policies.spec.rule_kind import RuleKind

API_VERSION = "podsweep.io/v1"
KIND = "CleanupPolicy"
SELECTORS = ("selector", "annotationSelector", "namespaceSelector", "nodeSelector")

Protection = Literal[
    "critical",
    "daemonSet",
    "statefulSet",
    "localStorage",
    "bare",
    "ownerless",
    "pvc",
    "resourceClaims",
    "withoutPDB",
    "activeOwner",
    "managed",
]


class RuleKeys(Section, frozen=True, kw_only=True):
    """The keys that rules of every kind have."""

    name: Annotated[str, doc("Unique; shown on pods, in logs and in metrics.")]
    dry_run: Annotated[bool, doc("Only reports, and leaves its pods to later rules.")] = False
    notice: Annotated[Duration, doc("The least time between label and removal.")] = 0.0
    archive: Annotated[bool | None, doc("Overrides the policy's `archive` for this rule.")] = None

    schedule: Annotated[Schedule | None, doc("Removes only inside these windows.")] = None
    namespaces: Annotated[Filter | None, doc("Namespaces by name; * matches any text.")] = None
    owner_kinds: Annotated[Filter | None, doc("Kinds of the pod's direct owners.")] = None
    selector: Annotated[Selector | None, doc("Selects by the pod's labels.")] = None
    annotation_selector: Annotated[Selector | None, doc("Selects by the pod's annotations.")] = None
    namespace_selector: Annotated[Selector | None, doc("Selects by the namespace's labels.")] = None
    node_selector: Annotated[Selector | None, doc("Selects by the node's labels.")] = None
    when: Annotated[str | None, doc("A CEL expression over `object`, which must be true.")] = None

    protect: Annotated[tuple[Protection, ...], doc("Protections to add to the defaults.")] = ()
    unprotect: Annotated[tuple[Protection, ...], doc("Default protections to lift.", may_be_blank=True)] = ()
    priority_threshold: Annotated[
        int | str | None, doc("Protects this priority, or PriorityClass, and above.")
    ] = None
    storage_classes: Annotated[
        tuple[str, ...] | None, doc("Narrows `pvc` to claims of these classes.", may_be_blank=True)
    ] = None
    min_replicas: Annotated[Count | None, doc("Protects the pods of an owner that has fewer.")] = None
    min_pod_age: Annotated[Duration | None, doc("Protects pods that started less than this ago.")] = None

    @property
    def selectors(self) -> tuple[Selector | None, ...]:
        """In the order of SELECTORS."""
        return self.selector, self.annotation_selector, self.namespace_selector, self.node_selector


class Rule(RuleKeys, frozen=True, kw_only=True):
    body: "RuleKind[Any]"

    @cached_property
    def protections(self) -> frozenset[Protection]:
        return self.body.traits.protections.union(self.protect).difference(self.unprotect)

    @cached_property
    def expression(self) -> Expression | None:
        """Raises ValueError, but not in a policy that was loaded."""
        return None if self.when is None else compiled(self.when)

    @property
    def acts(self) -> bool:
        return self.body.traits.removal is not None and not self.dry_run


class OwnerCondition(Section, frozen=True, kw_only=True):
    type: Annotated[str, doc("The type of a condition in the owner's status.")]
    status: Annotated[tuple[Status, ...], doc("The statuses that mean done.")] = ("True",)


class DoneWhen(Section, frozen=True, kw_only=True):
    """Every key that is set must hold. One entry of `conditions` is enough."""

    conditions: Annotated[
        tuple[OwnerCondition, ...] | None, doc("The owner has one of these conditions.")
    ] = None
    field: Annotated[str | None, doc("A path in the owner, such as status.phase.")] = None
    values: Annotated[
        tuple[str, ...] | None, doc("The values of `field` that mean done.", may_be_blank=True)
    ] = None
    annotations: Annotated[dict[str, str] | None, doc("The owner has all of these annotations.")] = None
    pod_labels: Annotated[dict[str, str] | None, doc("The pod has all of these labels.")] = None


class OwnerEntry(Section, frozen=True, kw_only=True):
    """Names its pods by `group` and `kind`, or by `selector`, in which case only `podLabels` can be asked."""

    group: Annotated[str, doc("The owner's API group, with no version.", may_be_blank=True)] = ""
    kind: Annotated[str | None, doc("The owner's kind.", may_be_blank=True)] = None
    selector: Annotated[Selector | None, doc("Names the pods by label, instead of by `kind`.")] = None
    done_when: Annotated[Literal["always"] | DoneWhen, doc("When the owner is done with a finished pod.")]


class PolicyKeys(Section, frozen=True, kw_only=True):
    api_version: Annotated[Literal["podsweep.io/v1"], doc("The version of this format.")]
    kind: Annotated[Literal["CleanupPolicy"], doc("Marks the document as a policy.")]
    paused: Annotated[bool, doc("Decides and reports, but writes nothing.")] = False
    label_overdue: Annotated[
        bool, doc("If false, a pod that is already due goes without a label.", may_be_blank=True)
    ] = True
    namespaces: Annotated[Filter | None, doc("The namespaces that any rule may touch.")] = None
    archive: Annotated[bool, doc("Stores each pod's record and logs before it is removed.")] = False
    limits: Annotated[Limits, doc("How fast pods may be removed.")] = Limits()
    overrides: Annotated[Overrides, doc("Where podsweep.io/keep and podsweep.io/ttl count.")] = Overrides()
    brakes: Annotated[Brakes, doc("What stops podsweep in an outage, or after a bad edit.")] = Brakes()
    approve: Annotated[
        str | None, doc("This policy's hash, to release the widening brake.", may_be_blank=True)
    ] = None
    owners: Annotated[tuple[OwnerEntry, ...], doc("When other kinds of owner are done with a pod.")] = ()


class Policy(PolicyKeys, frozen=True, kw_only=True):
    rules: tuple[Rule, ...]

    @cached_property
    def archiving(self) -> frozenset[str]:
        """The names of the rules that store a pod before they remove it."""
        wanted = (rule for rule in self.rules if (self.archive if rule.archive is None else rule.archive))
        return frozenset(rule.name for rule in wanted if rule.acts)
