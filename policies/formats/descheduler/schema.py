"""descheduler/v1alpha2, as far as cleanup goes. As there, only `args` refuses unknown keys."""

from typing import Annotated, Literal

import msgspec
import yaml
from msgspec import Meta

from policies.base.durations import LONGEST
from policies.base.selectors import Selector
from policies.rules.protections import CRITICAL_PRIORITY
from policies.spec.keys import Count

API_VERSION = "descheduler/v1alpha2"
KIND = "DeschedulerPolicy"

Seconds = Annotated[int, Meta(ge=0, le=int(LONGEST) - 1)]
LifeTimeState = Literal[
    "Running",
    "Pending",
    "Succeeded",
    "Failed",
    "Unknown",
    "NodeAffinity",
    "NodeLost",
    "Shutdown",
    "UnexpectedAdmissionError",
    "PodInitializing",
    "ContainerCreating",
    "ImagePullBackOff",
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImagePull",
    "CreateContainerError",
    "InvalidImageName",
    "OOMKilled",
    "Error",
    "Completed",
    "DeadlineExceeded",
    "Evicted",
    "ContainerCannotRun",
    "StartError",
]
DefaultProtection = Literal["SystemCriticalPods", "DaemonSetPods", "PodsWithLocalStorage", "FailedBarePods"]
ExtraProtection = Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]


class Lenient(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    pass


class PluginSet(Lenient, frozen=True, kw_only=True):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()


class Plugins(Lenient, frozen=True, kw_only=True):
    presort: PluginSet = PluginSet()
    sort: PluginSet = PluginSet()
    deschedule: PluginSet = PluginSet()
    balance: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    preevictionfilter: PluginSet = PluginSet()


class PluginConfig(Lenient, frozen=True, kw_only=True):
    name: str
    args: yaml.Node | None = None


class Profile(Lenient, frozen=True, kw_only=True):
    name: str = ""
    plugin_config: tuple[PluginConfig, ...] = ()
    plugins: Plugins = Plugins()


class DeschedulerPolicy(Lenient, frozen=True, kw_only=True):
    api_version: str | None = None
    kind: str | None = None
    profiles: tuple[Profile, ...] | None = None
    node_selector: str = ""
    max_no_of_pods_to_evict_total: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    max_no_of_pods_to_evict_per_node: Count | None = None
    grace_period_seconds: Seconds | None = None
    eviction_failure_event_notification: bool = False
    metrics_collector: yaml.Node | None = None
    metrics_providers: yaml.Node | None = None


class Strict(Lenient, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Names(Strict, frozen=True, kw_only=True):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class Args(Strict, frozen=True, kw_only=True):
    api_version: str | None = None
    kind: str | None = None
    label_selector: Selector | None = None


class CleanupArgs(Args, frozen=True, kw_only=True):
    namespaces: Names = Names()
    including_init_containers: bool = False


class FailedPods(CleanupArgs, frozen=True, kw_only=True):
    exclude_owner_kinds: tuple[str, ...] = ()
    min_pod_lifetime_seconds: Seconds = 3600
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[int, ...] = ()


class TooManyRestarts(CleanupArgs, frozen=True, kw_only=True):
    pod_restart_threshold: Annotated[int, Meta(ge=1)]
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()


class ConditionFilter(Strict, frozen=True, kw_only=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Seconds | None = None


class LifeTime(CleanupArgs, frozen=True, kw_only=True):
    owner_kinds: Names = Names()
    max_pod_life_time_seconds: Seconds | None = None
    states: tuple[LifeTimeState, ...] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: tuple[int, ...] = ()
    including_ephemeral_containers: bool = False


class PriorityThreshold(Strict, frozen=True, kw_only=True):
    value: Annotated[int, Meta(le=CRITICAL_PRIORITY)] | None = None
    name: str = ""


class StorageClass(Strict, frozen=True, kw_only=True):
    name: str


class VolumeConfig(Strict, frozen=True, kw_only=True):
    protected_storage_classes: tuple[StorageClass, ...] = ()


class ProtectionConfig(Strict, frozen=True, kw_only=True):
    volumes: VolumeConfig = msgspec.field(default=VolumeConfig(), name="PodsWithPVC")


class PodProtections(Strict, frozen=True, kw_only=True):
    default_disabled: tuple[DefaultProtection, ...] = ()
    extra_enabled: tuple[ExtraProtection, ...] = ()
    config: ProtectionConfig = ProtectionConfig()


class Evictor(Args, frozen=True, kw_only=True):
    node_selector: str = ""  # narrows only the nodes that `nodeFit` tries
    namespace_label_selector: Selector | None = None
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: str | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = PodProtections()
    evict_system_critical_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_local_storage_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = msgspec.field(default=False, name="ignorePodsWithoutPDB")

    def switched_by_booleans(self) -> set[DefaultProtection | ExtraProtection]:
        """The protections that the older keys turn off or on."""
        switches: dict[DefaultProtection | ExtraProtection, bool] = {
            "SystemCriticalPods": self.evict_system_critical_pods,
            "DaemonSetPods": self.evict_daemon_set_pods,
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "FailedBarePods": self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        return {name for name, switched in switches.items() if switched}


EVICTOR = "DefaultEvictor"
CLEANUP_PLUGINS: dict[str, type[CleanupArgs]] = {
    "RemoveFailedPods": FailedPods,
    "RemovePodsHavingTooManyRestarts": TooManyRestarts,
    "PodLifeTime": LifeTime,
}
# Every plugin of descheduler 0.36, with the extension points where it can be enabled.
EXTENSION_POINTS = {
    EVICTOR: ("filter", "preevictionfilter"),
    **dict.fromkeys(CLEANUP_PLUGINS, ("deschedule",)),
    "RemovePodsViolatingInterPodAntiAffinity": ("deschedule",),
    "RemovePodsViolatingNodeAffinity": ("deschedule",),
    "RemovePodsViolatingNodeTaints": ("deschedule",),
    "RemoveDuplicates": ("balance",),
    "LowNodeUtilization": ("balance",),
    "HighNodeUtilization": ("balance",),
    "RemovePodsViolatingTopologySpreadConstraint": ("balance",),
}
