import codecs
import json

import pytest
import yaml

from policies.formats.dumps.read import read_dump
from policies.formats.errors import DumpError
from policies.records.base import Kind
from policies.records.pod import POD, PODS


def pod(name):
    labels = {"a": "1.10", "b": "True", "c": "2024"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "creationTimestamp": "2026-01-01T00:00:00Z", "labels": labels},
        "spec": {"priority": -5, "novel": [None, True, "é } \x1b"]},
        "status": {"phase": "Failed"},
    }


def listed(items, kind="List", version="v1"):
    return {"apiVersion": version, "items": items, "kind": kind, "metadata": {"resourceVersion": ""}}


def read(data):
    data = data if isinstance(data, bytes) else data.encode()
    return [(kind, json.loads(bytes(raw))) for kind, raw in read_dump(data, "d")]


TWO = [pod("a"), pod("b")]
JSON, YAML = json.dumps(listed(TWO), indent=4), yaml.dump(listed(TWO))
EVENTS = [{"type": "ADDED", "object": TWO[0]}, {"type": "BOOKMARK", "object": pod("")}]
EVENTS.append({"type": "MODIFIED", "object": TWO[1]})
START, END = (f"==== {word} logs for container c of pod n/a ====\n" for word in ("START", "END"))
LOG = f"\n{START}{json.dumps(pod('logged'))}\n---\n\0\xff no line break{END}".encode("latin-1")
FORMS = {
    "json watch": "".join(json.dumps(event) + "\n" for event in EVENTS),
    "json watch array": json.dumps(EVENTS),
    "yaml watch": yaml.dump_all(EVENTS),
    "json with logs": json.dumps(TWO[0]).encode() + LOG + json.dumps(TWO[1]).encode(),
    "yaml with logs": yaml.dump(TWO[0]).encode() + LOG + b"---\n" + yaml.dump(TWO[1]).encode(),
    "last logs": (JSON.encode() + LOG + b"Cluster info dumped to standard output\n").replace(b"\n", b"\r\n"),
    "json": JSON,
    "yaml": YAML,
    "json bom": codecs.BOM_UTF8 + JSON.encode(),
    "yaml bom": codecs.BOM_UTF8 + YAML.encode(),
    "json powershell": JSON.replace("\n", "\r\n").encode("utf-16"),
    "yaml powershell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "json joined": json.dumps(TWO[0]) + json.dumps(listed([])) + "\n\ufeff" + json.dumps(listed(TWO[1:])),
    "json lines": "".join(json.dumps(item) + "\n" for item in TWO),
    "json array": json.dumps(TWO),
    "yaml array": yaml.dump(TWO),
    "yaml documents": "# pods\n---\n" + yaml.dump_all(TWO) + "---\n",
    "yaml flow": "---\n" + yaml.dump(listed(TWO), default_flow_style=True),
    "yaml unquoted": YAML.replace("'", ""),
    "yaml merge": "- &a "
    + json.dumps(TWO[0])
    + "\n- {<<: *a, metadata: "
    + json.dumps(TWO[1]["metadata"])
    + "}",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_dump_in_any_form_gives_the_same_objects(form):
    assert read(FORMS[form]) == [(POD, item) for item in TWO]


@pytest.mark.parametrize("write", [json.dumps, yaml.dump])
def test_the_items_of_a_typed_list_get_its_kind_and_version(write):
    jobs = listed([{"metadata": {"name": "a"}}], "MPIJobList", "kubeflow.org/v2beta1")
    item = {"metadata": {"name": "a"}, "apiVersion": "kubeflow.org/v2beta1"}
    assert read(write(jobs)) == [(Kind("kubeflow.org", "MPIJob"), item)]
    assert read(write(listed([]))) == read(write(listed(None, "PodList"))) == []


@pytest.mark.parametrize("write", [json.dumps, yaml.dump])
def test_an_object_decodes_as_a_record(write):
    [(_, raw)] = read_dump(write(pod("a")).encode(), "d")
    assert PODS.parse(raw).labels == {"a": "1.10", "b": "True", "c": "2024"}


@pytest.mark.parametrize(
    ("text", "end"), [(JSON, len(JSON)), (YAML, YAML.index("List\n") + 4)], ids=["json", "yaml"]
)
def test_a_list_cut_anywhere_is_refused(text, end):
    for cut in range(end):
        with pytest.raises(DumpError):
            read(text[:cut])


BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
BAD = {
    "cut log": (f"{{}}\n{START}text\n", 2, "truncated"),
    "forged end of a log": (f"{{}}\n{START}{END}{JSON}\n{END}", 2, "ends twice"),
    "after a log": (f"[]\n{START}text\n{END}{{]", 5, "malformed"),
    "failed watch": ('[]\n{"type": "ERROR", "object": {"kind": "Status"}}', 2, "watch failed"),
    "cut event": (yaml.dump({"object": pod("a")}), 19, "no `type`"),
    "json without kind": ('{"metadata": {"name": "a"}, "spec": {}}', 1, "a.* has no `kind`"),
    "yaml without kind": ("apiVersion: v1\nmetadata: {name: a}", 1, "a.* has no `kind`"),
    "empty": ("\n", 1, "is empty"),
    "cut json": ("\n".join(JSON.split("\n")[:20]), 20, "truncated"),
    "cut yaml": ("\n".join(YAML.split("\n")[:9]) + "\n", 10, "truncated"),
    "cut pod": (yaml.dump(pod("a")).partition("status")[0], 16, "truncated"),
    "page": (json.dumps(listed([]) | {"metadata": {"continue": "x"}}), 1, "one page"),
    "table": ("NAME  READY\na     1/1\n", 1, "kubectl get -o json"),
    "status": ('{"apiVersion": "v1", "kind": "Status"}', 1, "no Kubernetes object"),
    "json item": ('{"kind": "List", "items": [\n\n{"a": 1}]}', 3, "has no `kind`"),
    "yaml item": ("kind: List\nitems:\n- a: 1\n", 3, "has no `kind`"),
    "malformed": ('{"kind": "List",\n"items": [} ]]]]]', 2, "malformed"),
    "joined": (YAML + YAML, YAML.count("\n") + 1, "put a line `---`"),
    "latin-1": (b"a: b\nc: \xe9x\n", 2, "not UTF-8"),
    "deep json": ("[" * 100_000, 1, "nested"),
    "deep yaml": ("a:\n" + "- " * 100_000, 2, "nested"),
    "aliases": (BOMB, 8, "aliases expand"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_dump_is_refused_with_its_line_and_cause(name):
    text, line, cause = BAD[name]
    with pytest.raises(DumpError, match=f"^d:{line}: .*{cause}"):
        read(text)
