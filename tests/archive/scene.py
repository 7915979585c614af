"""A namespace whose pods are on a node that serves logs, and an archive that is read as any tool could."""

import gzip

import orjson

from tests.run.scene import EAGER, Scene, policy

ARCHIVING = policy(EAGER, archive=True)


class ArchiveScene(Scene):
    def __init__(self, admin, audit, ns, podsweep, logs, root):
        super().__init__(admin, audit, ns, podsweep)
        self.logs, self.root, self.nodes = logs, root, []
        self.env = {}  # for every command
        self.node = self.add_node("node")

    def add_node(self, suffix, server=None):
        self.nodes.append(self.admin.create((server or self.logs).node(f"{self.ns}-{suffix}")))
        return f"{self.ns}-{suffix}"

    def manifest(self, name, **keys):
        return super().manifest(name, **{"node": self.node} | keys)

    def start(self, rules=ARCHIVING, *args, env=None, **options):
        return super().start(rules, "--archive", self.root, *args, env=self.env | (env or {}), **options)

    def once(self, rules=ARCHIVING, *args, env=None, **options):
        return super().once(rules, "--archive", self.root, *args, env=self.env | (env or {}), **options)

    def call(self, *args, status=0):
        result = self.podsweep.call(*args, "-n", self.ns, env=self.env | {"PODSWEEP_ARCHIVE": str(self.root)})
        assert result.returncode == status, result.stderr
        return result

    def history(self, *args):
        return orjson.loads(self.call("history", "-o", "json", *args).stdout)["pods"]

    def folder(self, pod):
        return self.root / self.ns / pod["metadata"]["name"] / pod["metadata"]["uid"]

    def record(self, pod):
        path = self.folder(pod) / "record.json"
        return orjson.loads(path.read_bytes()) if path.exists() else None

    def stored_logs(self, pod):
        files = self.folder(pod).glob("*.log.gz")
        return {path.name.removesuffix(".log.gz"): gzip.decompress(path.read_bytes()) for path in files}

    def problem(self, pod):
        return self.record(pod)["logs"][0].get("problem")

    def break_store(self):
        """Puts a file where the namespace's folder is. Returns the function that mends that."""
        place, aside = self.root / self.ns, self.root / "aside"
        place.mkdir(parents=True, exist_ok=True)
        place.rename(aside)
        place.touch()

        def mend():
            place.unlink()
            aside.rename(place)

        return mend

    def tuned(self, **constants):
        """An `env` in which constants of the archive, named as MODULE__NAME, have these values."""
        lines = (
            "import controller.archive.{} as module; module.{} = {}".format(*name.split("__", 1), value)
            for name, value in constants.items()
        )
        return self.podsweep.preloading("\n".join(lines))


def held(run):
    return run.metric("podsweep_pods_held", reason="archive")
