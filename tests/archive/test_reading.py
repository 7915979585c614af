"""The formats, and the commands that read them. No cluster is needed."""

import asyncio
import gzip
import os
import pty
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import orjson
import pytest
from click.testing import CliRunner

from controller.archive import history
from controller.archive.bucket import Bucket
from controller.archive.folder import Folder
from controller.archive.formats import Entry, Log, Page, PodRecord, decode, pod_prefix, stamp
from controller.archive.store import checked_url
from controller.cli.main import podsweep
from controller.kube.errors import BadName
from tests.support import objects

RECORD, PAGE = (Path(__file__).with_name(f"{name}-v1.json").read_bytes() for name in ("record", "history"))
DRIVES = "\x1b]0;title\x07\x1b[2J\x9b2J\u202e\x7f"


class Archive:
    def __init__(self, root):
        self.root = root
        self.put("_history/1772359200-0a.json", PAGE)
        self.add("5b0e6c1a", b"the newest\n")
        other = objects.stored(objects.pod("other", "ci"))
        self.explain = ("explain", "ci/build", "-f", str(self.put("dump.json", orjson.dumps(other))))

    def put(self, key, data):
        (path := self.root / "ci" / key).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def add(self, uid, log, record=RECORD):
        self.put(f"build/{uid}/record.json", record.replace(b"5b0e6c1a", uid.encode()))
        for file in ("main.log.gz", "main.previous.log.gz"):
            self.put(f"build/{uid}/{file}", gzip.compress(log))

    def ask(self, *args, status=0):
        result = CliRunner().invoke(podsweep, args, env={"PODSWEEP_ARCHIVE": str(self.root)})
        assert result.exit_code == status, result.output
        return result

    def names(self, *args):
        return [
            each["name"]
            for each in orjson.loads(self.ask("history", "-n", "ci", "-o", "json", *args).stdout)["pods"]
        ]

    def on_a_terminal(self, *args):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-m", "controller.cli.main", *args, "--archive", self.root]
        with subprocess.Popen(
            command, stdout=theirs, stderr=theirs, env=os.environ | {"NO_COLOR": "1", "TERM": "dumb"}
        ):
            os.close(theirs)
            shown = b""
            with suppress(OSError):
                while chunk := os.read(ours, 4096):
                    shown += chunk
        os.close(ours)
        return shown.decode()


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)


@pytest.mark.parametrize(("data", "shape"), [(RECORD, PodRecord), (PAGE, Page)], ids=["record", "history"])
def test_format_1_is_read_whole_and_still_written_the_same(data, shape):
    assert orjson.loads(msgspec.json.encode(decode(data, shape, "key"))) == orjson.loads(data)


def test_history_has_the_last_word_on_each_pod_newest_first(archive):
    first, second = orjson.loads(archive.ask("history", "-n", "ci", "-o", "json").stdout)["pods"]
    assert first == {
        "namespace": "ci",
        "name": "build",
        "uid": "5b0e6c1a",
        "owner": "Job/nightly",
        "rule": "failed-builds",
        "reason": "Failed, OOMKilled",
        "removed": "2026-03-01T11:00:00Z",
    }
    assert (second["name"], second["removed"]) == ("waits", None)
    assert archive.names("--owner", "job.batch/nightly") == ["build"]
    assert archive.names("--since", f"{time.time() - 1772361900:.0f}s") == ["build"]
    assert archive.names("--since", "1m") == []


def test_logs_prints_the_newest_pods_main_container_and_says_what_is_lacking(archive):
    archive.add("0lder", b"the older\n", RECORD.replace(b"T08:", b"T07:").replace(b"T10:", b"T12:"))
    result = archive.ask("logs", "ci/build")
    assert result.stdout == "the newest\n"
    assert all(words in result.stderr for words in ("newest of 2", 'container "main"', "first 4,096 bytes"))
    assert archive.ask("logs", "ci/build", "--uid", "0lder").stdout == "the older\n"
    assert "as of 2026-03-01T09:00:00Z" in archive.ask("logs", "ci/build", "-p").stderr


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["logs", "ci/nobody"], 1, "has no pod ci/nobody"),
        (["logs", "ci/build", "-c", "setup"], 1, "never started"),
        (["logs", "ci/build", "-c", "setup", "-p"], 1, "no previous run"),
        (["logs", "ci/build", "-c", "../x"], 1, "it has main, setup"),
        (["logs", "ci/build", "--uid", "../build/5b0e6c1a"], 1, "cannot be a name"),
        (["logs", "ci/.."], 2, "not a pod's name"),
        (["history", "-n", "ci", "--since", "5"], 2, "needs a unit"),
        (["history", "-n", "ci", "--owner", "nightly"], 2, "KIND/NAME"),
        (["history", "-n", "ci", "--archive", "no-such-folder"], 1, "there is no archive at"),
    ],
)
def test_what_cannot_be_answered_is_one_clear_message(archive, args, status, words):
    assert words in archive.ask(*args, status=status).stderr


@pytest.mark.parametrize(("text", "words"), [(b'"version":2', "has format 2"), (b'"version"', "is damaged")])
def test_a_newer_or_damaged_file_is_reported_and_not_misread(archive, text, words):
    archive.put("_history/1772359300-0b.json", PAGE.replace(b'"version":1', text).replace(b"77aa", b"88bb"))
    result = archive.ask("history", "-n", "ci", status=1)
    assert (words in result.stderr, result.stdout.count("waits")) == (True, 1)
    archive.add("5b0e6c1a", b"log\n", RECORD.replace(b'"version": 1', text))
    for args in (("logs", "ci/build"), archive.explain):
        result = archive.ask(*args, status=1)
        assert (words in result.stderr, result.stdout) == (True, "")


def test_nothing_stored_can_drive_a_terminal_and_a_pipe_gets_the_log_unchanged(archive):
    evil = orjson.dumps(DRIVES)[1:-1]
    record = RECORD
    for words in (b"OOMKilled", b"restarts", b"memory", b"started", b"app:1"):
        record = record.replace(words, evil)
    archive.add("5b0e6c1a", f"a\tb{DRIVES}\r\n".encode(), record)
    archive.put("_history/1772359200-0a.json", PAGE.replace(b"OOMKilled", evil).replace(b"nightly", evil))
    listing = ("history", "-n", "ci")
    for args in (("logs", "ci/build"), archive.explain, listing, (*listing, "-o", "json")):
        shown = archive.on_a_terminal(*args)
        assert "title" in shown
        assert shown.replace("\r\n", "").replace("\t", "").isprintable(), shown
    assert orjson.loads(shown)["pods"][0]["owner"] == f"Job/{DRIVES}"
    assert archive.ask("logs", "ci/build").stdout_bytes == f"a\tb{DRIVES}\r\n".encode()


@pytest.mark.parametrize("name", ["", ".", "..", "../other", "/etc"])
def test_no_name_escapes_its_prefix(name):
    for build in (lambda: pod_prefix("ci", name, "uid"), lambda: pod_prefix(name), lambda: Log(name).file):
        with pytest.raises(BadName):
            build()


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@pods",
        "az://pods?sig=hunter2",
        "https://hunter2.example",
        "s3:/hunter2",
        "s3://hunter2/../b",
        "",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(ValueError, match=r"^it ") as refusal:
        checked_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("error", "told"),
    [
        ("403: <Error><Code>Denied</Code><Request>token:hunter2</Request>", "403: Denied"),
        ('400: {"assertion": "hunter2"}', "400:"),
        ("GET https://me:hunter2@store/a?sig=hunter2 failed", "GET https://store/a failed"),
        ("bad header: hunter3\n\nDebug source:\nhunter2", "bad header: [redacted]"),
    ],
)
def test_a_buckets_error_is_told_without_credentials(monkeypatch, error, told):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter3")
    assert Bucket("s3://pods")._words(Exception(error)) == told


async def test_a_long_history_takes_few_pages_and_loses_no_entry(tmp_path):
    store = Folder(str(tmp_path))
    writer = history.HistoryWriter(store)
    for batch in range(25):
        entries = (Entry("pod", f"{batch}-{n}", "rule", "why", stamp(time.time())) for n in range(100))
        await asyncio.gather(*(writer.add("ci", entry) for entry in entries))
    entries, problems = await history.read_history(store, "ci", 0)
    assert (len(entries), problems, len(await store.sizes("ci"))) == (2500, [], 3)
