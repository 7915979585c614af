"""What all commands share, and those that need no cluster."""

import re
import signal
import subprocess
from importlib.metadata import version

import jsonschema
import orjson
import pytest
import yaml

from controller.cli.main import podsweep
from tests.cli.offline import the_error
from tests.cli.scenes import POLICY, evicted, shop
from tests.descheduler.samples import PLAIN
from tests.run.scene import EAGER, policy


def test_version(offline):
    assert offline.call("--version").stdout == f"podsweep {version('podsweep')}\n"


@pytest.mark.parametrize("command", podsweep.commands)
def test_help_fits_80_columns_and_has_an_example(offline, command):
    text = offline.call(command, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert f"podsweep {command}" in text.partition("Example")[2]


@pytest.mark.parametrize("command", ["--help", "validate", "plan"])
def test_no_client_is_imported_where_no_cluster_is_needed(offline, command):
    more = {"--help": [], "validate": [offline.file(POLICY)], "plan": offline.about(shop())}[command]
    imports = offline.call(command, *more, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "click" in imports
    assert not re.search("aiohttp|prometheus_client", imports)


def test_bash_completes_commands_and_options(offline):
    assert "_PODSWEEP_COMPLETE=bash_complete" in offline.call("completion", "bash").stdout
    for words, completed in (("podsweep ex", "explain"), ("podsweep plan --aga", "--against")):
        asked = {
            "_PODSWEEP_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert offline.call(env=asked).stdout == f"plain,{completed}\n"


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("run", "a policy is needed"),
        ("run --policy a --policy-configmap b/c", "not both"),
        ("run --policy-configmap policy", "is not NAMESPACE/NAME"),
        ("run --policy a --name Team_A", "lower-case"),
        ("run --policy a -n a,b", "lower-case"),
        ("run --policy a --namespace=", "lower-case"),
        ("run --policy a --qps -1", "0 or more"),
        ("run --policy a --qps nan", "0 or more"),
        ("run --policy a --workers 0", "range"),
        ("run --policy a --listen 8080", "HOST:PORT"),
        ("run --policy a --listen 127.0.0.1:70000", "HOST:PORT"),
        ("plan --at tomorrow", "is not a time"),
        ("plan --at 2030-01-31T09:00:00", "is not a time"),
        ("plan --at +2y", "is not a duration"),
        ("plan -f - --policy -", "standard input"),
        ("explain a/b/c", "lower-case"),
    ],
)
def test_bad_usage_names_the_cause(offline, words, told):
    assert told in offline.call(*words.split(), status=2).stderr


@pytest.mark.parametrize("form", ["table", "json"])
def test_a_closed_pipe_is_quiet(offline, form):
    flags = offline.about(evicted(f"pod-{number}") for number in range(3000))
    with offline.start("plan", "-o", form, *flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith((b"Policy: ", b"No outage"))] == []


def test_ctrl_c_while_reading_a_pipe_is_quiet(offline):
    with offline.start("plan", "-f", "-", stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b" " * (1 << 20))  # returns only once the command is reading
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()  # Ctrl-C ends the writer too
    assert (process.returncode, errors) == (130, b"")


@pytest.mark.parametrize("command", ["plan", "check", "unmark"])
def test_no_kubeconfig_is_one_message(offline, command):
    assert "kubeconfig" in the_error(offline.call(command, status=1))


def test_validate_gives_the_hash_that_plan_prints(offline):
    digest = offline.plan(*offline.about([]))["policy"]["hash"]
    assert offline.call("validate", offline.file(POLICY)).stdout.endswith(
        f"is valid: 5 rules, hash {digest}\n"
    )


def test_validate_warns_of_a_rule_that_can_never_claim_a_pod(offline):
    file = offline.file(policy({"keep": {}}, EAGER))
    assert "rule rule-1 can never claim a pod" in offline.call("validate", file).stderr
    offline.call("validate", "--strict", file, status=2)


def test_validate_names_the_line_and_the_nearest_word(offline):
    text = "apiVersion: podsweep.io/v1\nkind: CleanupPolicy\nrules:\n- name: a\n  finished: {aftr: 1h}\n"
    result = offline.call("validate", "-", stdin=text, status=2)
    assert re.match("Error: standard input:5: .*did you mean `after`", the_error(result))


def test_what_convert_prints_is_a_valid_policy_and_run_asks_for_it(offline):
    file = offline.file(PLAIN)
    assert "is valid" in offline.call("validate", "-", stdin=offline.call("convert", file).stdout).stdout
    assert "`podsweep convert`" in the_error(offline.call("run", "--policy", file, status=2))


def test_the_schema_accepts_a_policy_and_refuses_a_typo(offline):
    validator = jsonschema.Draft7Validator(orjson.loads(offline.call("schema").stdout))
    document = yaml.safe_load((offline.directory / offline.file(POLICY)).read_text())
    assert validator.is_valid(document)
    assert not validator.is_valid(document | {"pasued": True})
