"""`check`'s findings."""

from controller.check.findings import Finding
from controller.cli.inputs import Chosen
from controller.terminal import Column, Screen
from policies.spec.needs import Severity

_LOOKS = {
    Severity.FAILS: ("FAILS", "red"),
    Severity.HOLDS: ("HOLDS", "red"),
    Severity.NOTE: ("note", "yellow"),
    Severity.OK: ("ok", "green"),
}


def _print(screen: Screen, findings: list[Finding]) -> None:
    for severity, (word, style) in reversed(_LOOKS.items()):
        rows = [(word.ljust(5), finding.text) for finding in findings if finding.severity is severity]
        screen.table([Column(style=style), Column()], rows)


def print_findings(
    chosen: Chosen,
    server: str,
    permissions: list[Finding],
    brakes: list[Finding],
    admission: list[Finding] | None,
    *,
    writes: bool,
) -> None:
    screen = Screen()
    screen.table([Column(style="dim"), Column()], [("Policy", str(chosen)), ("Server", server)], 0)
    screen.heading("Permissions")
    _print(screen, permissions)
    if brakes:
        screen.heading("Brakes")
        _print(screen, brakes)
    screen.heading("Admission, by server-side dry runs")
    if admission is None:
        why = "essential permissions are missing" if writes else "a dry run writes nothing to pods"
        screen.text(f"Not tried: {why}.", indent=2)
    else:
        _print(screen, admission)
    screen.blank()
    worst = max(finding.severity for finding in (*permissions, *brakes, *(admission or ())))
    if worst is Severity.FAILS:
        screen.text("podsweep cannot run this policy.", "bold")
    elif worst is Severity.HOLDS:
        screen.text("podsweep can run this policy, but some pods will stay that should go.", "bold")
    else:
        screen.text(f"podsweep can run this policy{'' if writes else ' as a dry run'}.", "bold")
