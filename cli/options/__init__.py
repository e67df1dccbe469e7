"""Options that several commands share. Each has a KUEUE_HISTORY_* variable."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import UTC, datetime, tzinfo
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from tzlocal import get_localzone

from history.contract.periods import PERIODS, parse_period
from history.errors import HistoryError, UsageError
from history.times import parse_time, parse_zone

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(*names: str, **settings: Any) -> Decorator:
    long = next(name for name in names if name.startswith("--"))
    variable = "KUEUE_HISTORY_" + long.removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=variable, **settings)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def gathered(name: str, holder: Any, *options: Decorator) -> Decorator:
    """Passes the options to the command as one dataclass, whose fields they are, under `name`."""

    def gather(command: Command) -> Command:
        @wraps(command)
        def with_holder(**values: Any) -> Any:
            own = {field.name: values.pop(field.name) for field in fields(holder) if field.name in values}
            return command(**values, **{name: holder(**own)})

        return with_holder

    return together(*options, gather)


def giving_way_to(*rivals: str) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """A callback that refuses an empty value, and ignores the option's variable if a rival was typed."""

    def choose(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        # As from an unset shell variable. Falling back to another database would hide that.
        if value == "":
            raise click.BadParameter("it is empty")
        # Click reads the options that were typed before the others.
        typed = any(context.get_parameter_source(each) == ParameterSource.COMMANDLINE for each in rivals)
        inherited = context.get_parameter_source(parameter.name or "") == ParameterSource.ENVIRONMENT
        return None if typed and inherited else value

    return choose


def all_clusters(help_text: str) -> Decorator:
    return option("--all-clusters", is_flag=True, callback=giving_way_to("cluster"), help=help_text)


def _cluster_name(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and not (0 < len(name) <= 253 and name.isprintable() and " " not in name):
        raise click.BadParameter("a cluster's name has 1 to 253 printable characters, and no space")
    return name


def cluster(help_text: str, default: str | None = "default") -> Decorator:
    return option(
        "--cluster",
        metavar="NAME",
        default=default,
        show_default=True,
        callback=_cluster_name,
        help=help_text,
    )


def time_zone(name: str | None) -> tzinfo:
    if name:
        try:
            return parse_zone(name)
        except ValueError as error:
            raise UsageError(f"--timezone: {error}") from None
    try:
        return get_localzone()
    except (KeyError, ValueError):
        # TZ holds a POSIX rule, not a name.
        return datetime.now().astimezone().tzinfo or UTC


def moment_of(flag: str, text: str, zone: tzinfo, *, end_of_day: bool = False) -> datetime:
    try:
        return parse_time(text, datetime.now(UTC), zone, end_of_day=end_of_day)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


@contextmanager
def naming_options() -> Iterator[None]:
    """A question's error starts with the parameter at fault, such as `clusterQueue:`. Name its option."""
    try:
        yield
    except HistoryError as error:
        culprit, colon, problem = str(error).partition(":")
        name = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", culprit)
        for parameter in click.get_current_context().command.params:
            flag = parameter.opts[-1]
            if colon and flag.startswith("--") and (parameter.name == name or flag == f"--{name}"):
                error.args = (f"{flag}:{problem}",)
        raise


def _period_as_bounds(command: Command) -> Command:
    @wraps(command)
    def with_bounds(period: str | None, **values: Any) -> Any:
        if period is not None:
            if values["since"] is not None or values["until"] is not None:
                raise UsageError("--period: give either a period or --since and --until, not both")
            try:
                bounds = parse_period(period, datetime.now(UTC), time_zone(values["timezone"]))
            except ValueError as error:
                raise UsageError(f"--period: {error}") from None
            values["since"], values["until"] = (each.isoformat() for each in bounds)
        return command(**values)

    return with_bounds


kubeconfig = together(
    option(
        "--kubeconfig", metavar="FILE", help="By default $KUBECONFIG, ~/.kube/config or the Pod's account."
    ),
    option("--context", metavar="NAME", help="The kubeconfig's context. By default its current one."),
)
timezone = option(
    "--timezone", metavar="ZONE", help="For days and for showing times. By default the local one."
)
namespace = option("-n", "--namespace", metavar="NAME", help="By default, all namespaces.")
# The command gets `since` and `until`. Put it above `timezone`.
window = together(
    option(
        "--since",
        metavar="TIME",
        callback=giving_way_to("period"),
        help="RFC 3339, a date, an age such as 36h or 7d, today or yesterday.",
    ),
    option(
        "--until",
        metavar="TIME",
        callback=giving_way_to("period"),
        help="As for --since. The window leaves this moment out. A day stands for its end.",
    ),
    option(
        "--period",
        metavar="PERIOD",
        callback=giving_way_to("since", "until"),
        help=f"In place of --since and --until: {PERIODS}.",
    ),
    _period_as_bounds,
)
at = option(
    "--at", metavar="TIME", help="As of this moment: RFC 3339, an age such as 36h, or the end of a day."
)
limit = option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="The newest N, or 0 for all. By default 100 in a table, and all in JSON or CSV.",
)
cluster_queue = option(
    "--cluster-queue",
    metavar="NAME",
    help="Only this ClusterQueue. Lists and reports take several, with commas.",
)
preemptor_cluster_queue = option(
    "--preemptor-cluster-queue", metavar="NAME", help="Only what this ClusterQueue's workloads preempted."
)
node = option("--node", metavar="NAME", help="Only what ran on this node.")
verdict = option(
    "--verdict", type=click.Choice(["consistent", "violation", "undetermined"], case_sensitive=False)
)
force = option("--force", is_flag=True, help="Replace FILE if it exists.")
output = option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
)
