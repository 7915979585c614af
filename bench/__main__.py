"""Runs the benchmarks by name, and prints Markdown tables."""

import click

from bench import (
    archive,
    expressions,
    growth,
    jobs,
    optimisations,
    race,
    reaction,
    scale,
    sick_watches,
    sick_writes,
)

USUAL = (race.defaults, race.lifted, race.start)
ALL = (
    *USUAL,
    reaction.lateness,
    reaction.failover,
    growth.rules,
    growth.workflow,
    growth.dumps,
    jobs.finished_jobs,
    scale.largest,
    scale.churn,
    expressions.expressions,
    optimisations.headstart,
    optimisations.ranking,
    archive.archiving,
    archive.large,
    archive.history,
    sick_watches.unwatchable,
    sick_watches.bulky,
    sick_watches.compressed,
    sick_watches.unserved,
    sick_watches.silent,
    sick_writes.hanging,
    sick_writes.evicting,
    sick_writes.timers,
    sick_writes.rejecting,
    sick_writes.replicas,
)
BY_NAME = {benchmark.__name__: benchmark for benchmark in ALL}


@click.command(epilog="\b\n" + "\n".join(f"{name:11} {each.__doc__}" for name, each in BY_NAME.items()))
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)))
@click.option("--rounds", default=3, show_default=True, help="Turns of each contender; medians are printed.")
def main(names, rounds):
    """Without names: the three races against the peers."""
    for benchmark in [BY_NAME[name] for name in names] or USUAL:
        benchmark(rounds)


main()
