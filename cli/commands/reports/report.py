"""`report`."""

import click

from cli.commands.lazy_group import LazyCommands, LazyGroup

# Each is the command of that name in the module of that name.
REPORTS = ("usage", "goodput", "cost", "waits", "fairness", "starvation", "preemptions")


@click.group(cls=LazyGroup, commands=LazyCommands({name: f"reports.{name}:{name}" for name in REPORTS}))
def report() -> None:
    """Account for quota, and audit how it was shared."""
