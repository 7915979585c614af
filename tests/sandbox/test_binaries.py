import pytest

from controller.sandbox.binaries import find_or_install
from controller.settings import Failure

# Fails the first time, after writing the program.
INSTALLER = """#!/bin/sh
/bin/mkdir -p "$5/bin" && : > "$5/bin/tool"
echo run >> "$0.runs"
[ -e "$0.tried" ] || { : > "$0.tried"; echo interrupted; exit 1; }
"""


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    for name in ("PATH", "KUBEBUILDER_ASSETS", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def test_without_an_installer_the_message_says_what_to_install():
    with pytest.raises(Failure, match=r"tool was not found.*micromamba, mamba or conda"):
        find_or_install("tool", ["package"])


def test_a_broken_install_is_repeated_and_a_whole_one_is_not(tmp_path):
    (tmp_path / "micromamba").write_text(INSTALLER)
    (tmp_path / "micromamba").chmod(0o700)
    with pytest.raises(Failure, match="interrupted"):
        find_or_install("tool", ["package"])
    assert find_or_install("tool", ["package"]) == find_or_install("tool", ["package"])
    assert (tmp_path / "micromamba.runs").read_text().split() == ["run", "run"]
