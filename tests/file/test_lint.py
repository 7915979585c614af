import pytest

from policies.formats.policy.lint import warnings
from policies.formats.policy.load import load_policy

DONE = "finished: {after: 1h}"


def lint(*rules, top=""):
    listed = ", ".join(f"{{name: {name}, {keys}}}" for name, keys in zip("abc", rules, strict=False))
    text = f"apiVersion: podsweep.io/v1\nkind: CleanupPolicy\n{top}\nrules: [{listed}]"
    return warnings(load_policy(text.encode(), "p"))


@pytest.mark.parametrize(
    ("rules", "warning"),
    [
        (["keep: {}", DONE], "rule b can never claim a pod: rule a comes first"),
        ([DONE, "finished: {after: 1m, reasons: [Evicted]}"], "rule a comes first"),
        ([DONE, f"ownerKinds: {{include: [Job]}}, unprotect: [bare], {DONE}"], "rule a comes first"),
        (
            ["namespaces: {include: [t*]}, keep: {}", "namespaces: {include: [t-*]}, argo: {}"],
            "a comes first",
        ),
        (["live: {restarts: 5}", "live: {restarts: 9, age: 1d}"], "rule a comes first"),
        (["argo: {}", "argo: {delay: 1h}"], "rule a comes first"),
        ([f"namespaces: {{include: [ab], exclude: [a*]}}, {DONE}"], "excludes all that it includes"),
        ([f"ownerKinds: {{include: [FlyteWorkflow], exclude: [flyteworkflow]}}, {DONE}"], "excludes all"),
        (["ownerKinds: {include: [Job]}, argo: {}"], "leaves out Workflow"),
        (["ownerKinds: {include: [DaemonSet]}, live: {age: 1d}"], "`unprotect: [daemonSet]`"),
        (
            [
                "argo: {}, selector: {matchLabels: {k: v}, "
                "matchExpressions: [{key: k, operator: DoesNotExist}]}"
            ],
            "contradicts itself on k",
        ),
        (["finished: {after: 1h, states: [Running]}"], "phases that it never sees"),
        (["live: {scheduled: false, nodeReady: false}"], "asks for no node"),
        (["live: {scheduled: false, restarts: 1}"], "has never run"),
        (["live: {phases: [Running]}"], "matches healthy pods"),
        (["live: {conditions: [{type: Ready}]}"], "matches healthy pods"),
        (["dryRun: true, keep: {}"], "keeps nothing"),
        ([DONE, "argo: {}"], "rule a comes before rule b and takes its finished pods, whatever podGC"),
        ([DONE, "kubeflow: {}"], "whatever cleanPodPolicy"),
        ([], "no rules"),
        (["finished: {after: 1h, reasons: ['Init:Error']}"], "write `Error`; init containers count"),
        (["live: {reasons: ['Init:0/2']}"], "write `PodInitializing`"),
        (["live: {reasons: ['Init:ExitCode:2']}"], "use `exitCodes`"),
        (["live: {reasons: [Terminating]}"], "is never deleted again"),
        (["finished: {after: 1h, reasons: [Failed]}"], "use `phases: [Failed]`"),
        (["finished: {after: 1h, reasons: [Error, evicted]}"], "did you mean `Evicted`?"),
        (["finished: {after: 1h, reasons: [OutOfCpu]}"], "did you mean `OutOfcpu`?"),
        (["finished: {after: 1h, reasons: [OOMKiled]}"], "did you mean `OOMKilled`?"),
        (
            ["ownerKinds: {include: [TaskRun]}, finished: {after: 1h, keepLast: 3}"],
            "`groupBy: [tekton.dev/pipeline]`",
        ),
        (
            ["selector: {matchLabels: {dag_id: a}}, finished: {after: 1h, keepAtMost: 3}"],
            "`groupBy: [dag_id]`",
        ),
        (["unprotect: [bare], live: {age: 1d}"], "!has(object.metadata.ownerReferences)"),
        (["unprotect: [bare], live: {phases: [Running], after: 1d}"], "takes every healthy pod"),
    ],
)
def test_a_rule_that_cannot_work_gets_one_warning(rules, warning):
    [found] = lint(*rules)
    assert warning in found


@pytest.mark.parametrize(
    "rules",
    [
        [f"dryRun: true, {DONE}", "argo: {}", DONE],
        [DONE, f"unprotect: [bare], {DONE}"],
        [f"protect: [pvc], {DONE}", DONE],
        [f"protect: [pvc], {DONE}", f"protect: [pvc], storageClasses: [a], {DONE}"],
        [f"minPodAge: 1h, {DONE}", DONE],
        [DONE, "live: {age: 1d}"],
        ["live: {age: 2d}", "live: {age: 1d}"],
        ["live: {restarts: 5, initContainers: false}", "live: {restarts: 5}"],
        ["namespaces: {exclude: [ab]}, keep: {}", f"namespaces: {{include: [a*]}}, {DONE}"],
        ["nodeSelector: {}, keep: {}", DONE],
        ["selector: {matchLabels: {a: b}}, keep: {}", f"selector: {{matchLabels: {{a: c}}}}, {DONE}"],
        ["argo: {}", "argo: {defaultStrategy: OnPodSuccess}"],
        [f"ownerKinds: {{include: [Job]}}, {DONE}", "argo: {}", "kubeflow: {}"],
        [f"namespaces: {{include: [a*]}}, {DONE}", "namespaces: {include: [b*]}, argo: {}"],
        ["ownerKinds: {include: [DaemonSet]}, unprotect: [daemonSet], live: {age: 1d}"],
        ["live: {phases: [Running], after: 1d}"],
        ["finished: {after: 1h, reasons: [OutOfnvidia.com/gpu, Unknown, Preempted, NodeDrained]}"],
        ["ownerKinds: {include: [TaskRun]}, finished: {after: 1h, keepLast: 3, groupBy: [a]}"],
        ["ownerKinds: {include: [TaskRun, ReplicaSet]}, finished: {after: 1h, keepLast: 3}"],
        ["unprotect: [bare], live: {age: 1d, states: [ImagePullBackOff]}"],
        ["unprotect: [bare], selector: {matchLabels: {a: b}}, live: {age: 1d}"],
        ["live: {conditions: [{type: Ready, status: False}]}"],
    ],
)
def test_a_working_policy_gets_none(rules):
    assert lint(*rules) == []


def test_the_top_level_keys_count():
    [excluded] = lint(
        f"namespaces: {{include: [kube-system]}}, {DONE}", top="namespaces: {exclude: [kube-*]}"
    )
    assert "the policy's `namespaces` leaves out" in excluded
    assert lint(f"namespaces: {{include: ['*-ci']}}, {DONE}", top="namespaces: {include: [team-*]}") == []
    [zero] = lint(DONE, top="limits: {deletions: {perNode: 0}}")
    assert "`limits.deletions.perNode` is 0" in zero
