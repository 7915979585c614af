"""The policy, as typed, immutable values. Field names are the file's keys in camel case."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from policies.selectors import Selector

API_VERSION = "podsweep.io/v1"
KIND = "CleanupPolicy"
RULE_KINDS = ("keep", "finished", "live", "argo", "kubeflow", "gang")
SELECTORS = ("selector", "annotationSelector", "namespaceSelector", "nodeSelector")

Duration = Annotated[float, Meta(extra={"duration": True})]  # seconds
Count = Annotated[int, Meta(ge=0)]
Phase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
Status = Literal["True", "False", "Unknown"]
Strategy = Literal["OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess"]
CleanPodPolicy = Literal["None", "Running", "All"]
GangKind = Literal["grove", "volcano", "coscheduling", "leaderWorkerSet", "label"]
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
]


# An unset template variable leaves a key blank, so a blank is refused unless its field has this mark.
# It is for the kinds of rule, where a blank is `{}`, and for keys whose default is their most cautious value.
MAY_BE_BLANK = "may_be_blank"


def _doc(text: str, *, may_be_blank: bool = False) -> Meta:
    return Meta(description=text, extra={MAY_BE_BLANK: may_be_blank})


class Section(
    msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True, kw_only=True
):
    pass


class Filter(Section, frozen=True, kw_only=True):
    include: Annotated[tuple[str, ...] | None, _doc("Only these. Leave it out for all.")] = None
    exclude: Annotated[tuple[str, ...], _doc("Never these, even if included.")] = ()


class ConditionMatch(Section, frozen=True, kw_only=True):
    type: Annotated[str | None, _doc("The pod condition's type, such as Ready.")] = None
    status: Annotated[Status | None, _doc("The condition's status.")] = None
    reason: Annotated[str | None, _doc("The condition's reason, such as Unschedulable.")] = None
    lasting: Annotated[Duration | None, _doc("The least time since the condition last changed.")] = (
        msgspec.field(default=None, name="for")
    )


class Conditions(Section, frozen=True, kw_only=True):
    phases: Annotated[tuple[Phase, ...] | None, _doc("The pod is in one of these phases.")] = None
    reasons: Annotated[
        tuple[str, ...] | None, _doc("The pod or a container has one of these reasons. Any text.")
    ] = None
    states: Annotated[tuple[str, ...] | None, _doc("Phases and well-known reasons, checked for typos.")] = (
        None
    )
    exit_codes: Annotated[
        tuple[int, ...] | None, _doc("A container is terminated with one of these codes.")
    ] = None
    conditions: Annotated[tuple[ConditionMatch, ...] | None, _doc("The pod has one of these conditions.")] = (
        None
    )
    restarts: Annotated[Count | None, _doc("The containers' restarts add up to at least this.")] = None
    age: Annotated[Duration | None, _doc("The least time since the pod was created.")] = None
    scheduled: Annotated[bool | None, _doc("Whether the pod has a node.")] = None
    node_ready: Annotated[bool | None, _doc("Whether the pod's node is Ready.")] = None
    init_containers: Annotated[bool, _doc("Whether init containers count.")] = True
    ephemeral_containers: Annotated[bool, _doc("Whether ephemeral containers count.", may_be_blank=True)] = (
        False
    )


class Keep(Section, frozen=True, kw_only=True):
    pass


class Finished(Conditions, frozen=True, kw_only=True):
    after: Annotated[Duration, _doc("The wait from the pod's end to its deletion.")]
    keep_last: Annotated[Count | None, _doc("Holds each owner's newest N pods.")] = None
    keep_at_most: Annotated[
        Count | None, _doc("All but each owner's newest N pods are due at once.", may_be_blank=True)
    ] = None


class Live(Conditions, frozen=True, kw_only=True):
    after: Annotated[Duration, _doc("The wait from the first match to the eviction.")] = 0.0
    grace_period: Annotated[
        Duration | None, _doc("Replaces the pod's own termination grace period.", may_be_blank=True)
    ] = None


class Argo(Section, frozen=True, kw_only=True):
    delay: Annotated[Duration, _doc("The wait, where the workflow names none.")] = 5.0
    default_strategy: Annotated[
        Strategy | None, _doc("For workflows with no podGC strategy.", may_be_blank=True)
    ] = None
    # None takes every instance's pods; "" those of the controller that has no ID.
    instance_id: Annotated[str | None, _doc("Only this Argo instance's pods.")] = msgspec.field(
        default=None, name="instanceID"
    )


class Kubeflow(Section, frozen=True, kw_only=True):
    after: Annotated[Duration, _doc("The wait from the job's end.")] = 0.0
    default_clean_pod_policy: Annotated[
        CleanPodPolicy, _doc("For jobs with no cleanPodPolicy.", may_be_blank=True)
    ] = "None"


class Gang(Section, frozen=True, kw_only=True):
    kinds: Annotated[tuple[GangKind, ...], _doc("The kinds of gang to look after.")]
    after: Annotated[Duration | None, _doc("How long a gang may stay broken.")] = None
    stable_for: Annotated[Duration, _doc("How long a terminated gang must be healthy to count again.")] = 60.0
    startup_grace: Annotated[Duration, _doc("The extra wait for members that are starting.")] = 600.0
    max_strikes: Annotated[Count, _doc("The most terminations of one gang in a row.")] = 3
    reset_after: Annotated[Duration, _doc("The time in health that clears a gang's strikes.")] = 3600.0
    label: Annotated[
        str | None, _doc("For kind `label`: the pod label that names the gang.", may_be_blank=True)
    ] = None
    min_available: Annotated[
        Count | None, _doc("For kind `label`: the fewest members of a healthy gang.", may_be_blank=True)
    ] = None


RuleBody = Keep | Finished | Live | Argo | Kubeflow | Gang


class Rule(Section, frozen=True, kw_only=True):
    name: Annotated[str, _doc("Unique; shown on pods, in logs and in metrics.")]
    dry_run: Annotated[bool, _doc("Only reports, and leaves its pods to later rules.")] = False
    notice: Annotated[Duration, _doc("The least time between label and removal.")] = 0.0

    namespaces: Annotated[Filter | None, _doc("Namespaces by name; * matches any text.")] = None
    owner_kinds: Annotated[Filter | None, _doc("Kinds of the pod's direct owners.")] = None
    selector: Annotated[Selector | None, _doc("Selects by the pod's labels.")] = None
    annotation_selector: Annotated[Selector | None, _doc("Selects by the pod's annotations.")] = None
    namespace_selector: Annotated[Selector | None, _doc("Selects by the namespace's labels.")] = None
    node_selector: Annotated[Selector | None, _doc("Selects by the node's labels.")] = None

    protect: Annotated[tuple[Protection, ...], _doc("Protections to add to the defaults.")] = ()
    unprotect: Annotated[tuple[Protection, ...], _doc("Default protections to lift.", may_be_blank=True)] = ()
    priority_threshold: Annotated[
        int | str | None, _doc("Protects this priority, or PriorityClass, and above.")
    ] = None
    storage_classes: Annotated[
        tuple[str, ...] | None, _doc("Narrows `pvc` to claims of these classes.", may_be_blank=True)
    ] = None
    min_replicas: Annotated[Count | None, _doc("Protects the pods of an owner that has fewer.")] = None
    min_pod_age: Annotated[Duration | None, _doc("Protects pods that started less than this ago.")] = None

    # Exactly one of these is set.
    keep: Annotated[Keep | None, _doc("Holds every pod in scope.", may_be_blank=True)] = None
    finished: Annotated[Finished | None, _doc("Deletes Succeeded and Failed pods.", may_be_blank=True)] = None
    live: Annotated[Live | None, _doc("Evicts pods that have not finished.", may_be_blank=True)] = None
    argo: Annotated[Argo | None, _doc("Cleans up as each workflow's podGC says.", may_be_blank=True)] = None
    kubeflow: Annotated[
        Kubeflow | None, _doc("Cleans up as each job's cleanPodPolicy says.", may_be_blank=True)
    ] = None
    gang: Annotated[Gang | None, _doc("Terminates gangs that were healthy and broke.", may_be_blank=True)] = (
        None
    )

    @property
    def selectors(self) -> tuple[Selector | None, ...]:
        """In the order of SELECTORS."""
        return self.selector, self.annotation_selector, self.namespace_selector, self.node_selector

    @property
    def body(self) -> RuleBody:
        return self.finished or self.live or self.argo or self.kubeflow or self.gang or Keep()


class OwnerCondition(Section, frozen=True, kw_only=True):
    type: Annotated[str, _doc("The type of a condition in the owner's status.")]
    status: Annotated[tuple[Status, ...], _doc("The statuses that mean done.")] = ("True",)


class DoneWhen(Section, frozen=True, kw_only=True):
    """Every key that is set must hold. One entry of `conditions` is enough."""

    conditions: Annotated[
        tuple[OwnerCondition, ...] | None, _doc("The owner has one of these conditions.")
    ] = None
    field: Annotated[str | None, _doc("A path in the owner, such as status.phase.")] = None
    values: Annotated[
        tuple[str, ...] | None, _doc("The values of `field` that mean done.", may_be_blank=True)
    ] = None
    annotations: Annotated[dict[str, str] | None, _doc("The owner has all of these annotations.")] = None
    pod_labels: Annotated[dict[str, str] | None, _doc("The pod has all of these labels.")] = None


class OwnerEntry(Section, frozen=True, kw_only=True):
    """Names its pods by `group` and `kind`, or by `selector`, in which case only `podLabels` can be asked."""

    group: Annotated[str, _doc("The owner's API group, with no version.", may_be_blank=True)] = ""
    kind: Annotated[str | None, _doc("The owner's kind.", may_be_blank=True)] = None
    selector: Annotated[Selector | None, _doc("Names the pods by label, instead of by `kind`.")] = None
    done_when: Annotated[Literal["always"] | DoneWhen, _doc("When the owner is done with a finished pod.")]


class Allowance(Section, frozen=True, kw_only=True):
    total: Annotated[Count | None, _doc("The most in one window. 0 allows none.")] = None
    per_namespace: Annotated[Count | None, _doc("The most in one window and namespace.")] = None
    per_node: Annotated[Count | None, _doc("The most in one window on one node.")] = None


DEFAULT_EVICTIONS = 30


class Limits(Section, frozen=True, kw_only=True):
    window: Annotated[Duration, _doc("The time over which removals are counted.")] = 60.0
    # `total` is DEFAULT_EVICTIONS when unset, so that adding `perNode` never lifts it.
    evictions: Annotated[Allowance, _doc("For live pods. `total` is 30 unless set.")] = Allowance()
    deletions: Annotated[Allowance, _doc("For deleted pods. No limit unless set.")] = Allowance()


class Policy(Section, frozen=True, kw_only=True):
    api_version: Annotated[Literal["podsweep.io/v1"], _doc("The version of this format.")]
    kind: Annotated[Literal["CleanupPolicy"], _doc("Marks the document as a policy.")]
    paused: Annotated[bool, _doc("Decides and reports, but writes nothing.")] = False
    label_overdue: Annotated[
        bool, _doc("If false, a pod that is already due goes without a label.", may_be_blank=True)
    ] = True
    namespaces: Annotated[Filter | None, _doc("The namespaces that any rule may touch.")] = None
    limits: Annotated[Limits, _doc("How fast pods may be removed.")] = Limits()
    owners: Annotated[tuple[OwnerEntry, ...], _doc("When other kinds of owner are done with a pod.")] = ()
    rules: Annotated[tuple[Rule, ...], _doc("Tried in order; the first to claim a pod decides.")]
