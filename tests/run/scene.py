"""One namespace on the real API server, with podsweep running on it."""

import time

from tests.support import objects
from tests.support.waiting import eventually

EAGER = {"finished": {"after": 0}}
MARKED = "podsweep.io/marked"


def policy(*rules, **keys):
    return {"rules": [{"name": f"rule-{number}"} | rule for number, rule in enumerate(rules)], **keys}


def _kind_of_write(entry):
    if entry.verb != "patch":
        return "evict" if entry.subresource else entry.verb
    labels = entry.body["metadata"]["labels"]
    if "workflows.argoproj.io/completed" in labels:
        return "complete"
    return "release" if MARKED not in labels else "mark" if labels[MARKED] else "unmark"


class Scene:
    def __init__(self, admin, audit, ns, podsweep):
        self.admin, self.audit, self.ns, self.podsweep = admin, audit, ns, podsweep
        # A ReplicaSet is always done with its finished pods, so this one need not exist.
        self.replica_set = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "web",
            "uid": f"{ns}-web",
            "controller": True,
        }

    def start(self, rules, *args, **options):
        return self.podsweep.start(rules, "-n", self.ns, *args, **options).wait_ready()

    def once(self, rules, *args, status=0, **options):
        result = self.podsweep.call(
            "run", "--once", "--policy", self.podsweep.policy_file(rules), "-n", self.ns, *args, **options
        )
        assert result.returncode == status, result.stderr
        return result

    def create(self, api_version, kind, name, **keys):
        return self.admin.create(objects.manifest(api_version, kind, name, self.ns, **keys))

    def manifest(self, name, **keys):
        return objects.pod(
            name, self.ns, **{"phase": "Failed", "owner": self.replica_set, "ended": time.time() - 60} | keys
        )

    def pod(self, name, **keys):
        return self.admin.create(self.manifest(name, **keys))

    def workflow(self, name="flow", **keys):
        return self.admin.create(objects.workflow(name, self.ns, **keys))

    def step(self, workflow, name, **keys):
        return self.admin.create(objects.workflow_pod(workflow, name, **keys))

    def replica_spec(self, count, labels):
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "main", "image": "app"}]},
        }
        return {"replicas": count, "selector": {"matchLabels": labels}, "template": template}

    def replicas(self, count, name="web"):
        return self.create("apps/v1", "ReplicaSet", name, spec=self.replica_spec(count, {"app": name}))

    def names(self):
        """Of the pods that are not being deleted."""
        return {
            p["metadata"]["name"]
            for p in self.admin.pods(self.ns)
            if "deletionTimestamp" not in p["metadata"]
        }

    def wait_for(self, *names):
        eventually(lambda: self.names() == set(names))

    def mark(self, pod):
        """The pod's podsweep annotations if it is labelled, else None."""
        metadata = self.admin.get(pod)["metadata"]
        if MARKED not in metadata.get("labels", {}):
            return None
        return {
            k.removeprefix("podsweep.io/"): v
            for k, v in metadata["annotations"].items()
            if k.startswith("podsweep.io/")
        }

    def entries(self, name=None, user="podsweep"):
        return self.audit.writes(user, namespace=self.ns, resource="pods", **({"name": name} if name else {}))

    def writes(self, name=None, user="podsweep"):
        """The writes that the server accepted."""
        accepted = (entry for entry in self.entries(name, user) if entry.code < 300)
        return [_kind_of_write(entry) for entry in accepted if "dryRun" not in entry.uri]

    def events(self, kind=None):
        """podsweep's, perhaps only those on one kind of object."""
        selector = "source=podsweep" + (f",involvedObject.kind={kind}" if kind else "")
        return self.admin.list(self.admin.collection("v1", "Event", self.ns), fieldSelector=selector)

    def grant(self, *rules):
        """Gives the user `limited` these rights, as (group, resource, verbs), and waits until they hold."""
        name = f"role-{time.time_ns()}"
        rbac = "rbac.authorization.k8s.io"
        listed = [
            {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}
            for group, resource, verbs in rules
        ]
        self.create(f"{rbac}/v1", "Role", name, rules=listed)
        subjects = [{"kind": "User", "name": "limited"}]
        self.create(
            f"{rbac}/v1", "RoleBinding", name, subjects=subjects, roleRef={"kind": "Role", "name": name}
        )
        group, resource, verbs = rules[-1]
        attributes = {"namespace": self.ns, "group": group, "resource": resource, "verb": verbs.split()[-1]}
        review = {"spec": {"user": "limited", "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self.admin.request("POST", path, review)["status"]["allowed"])
