"""The options that choose what is recorded, by a watcher or an import."""

from collections.abc import Callable
from typing import Any

import click

from cli.options import Decorator, gathered, option
from history.kubernetes.kinds import owner_kind
from history.kubernetes.rules import Rules


def _list_option(
    flag: str, field: str, metavar: str, help_text: str, read: Callable[[str], Any] = str
) -> Decorator:
    """It may be repeated, or hold several values between commas."""

    def split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[Any, ...]:
        try:
            return tuple(read(each.strip()) for value in values for each in value.split(",") if each.strip())
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return option(flag, field, multiple=True, metavar=metavar, callback=split, help=help_text)


def _name_option(flag: str, default: str, help_text: str) -> Decorator:
    return option(flag, metavar="NAME", default=default, show_default=True, help=help_text)


rules_options = gathered(
    "rules",
    Rules,
    _list_option("--only-namespace", "only_namespaces", "GLOB", "Record only these namespaces."),
    _list_option("--exclude-namespace", "exclude_namespaces", "GLOB", "Leave these namespaces out."),
    _list_option(
        "--keep-annotation", "keep_annotations", "GLOB", "Keep these annotations as well as Kueue's."
    ),
    _list_option("--drop-label", "drop_labels", "GLOB", "Do not store these labels."),
    _list_option("--owner-kind", "extra_kinds", "Kind.group", "Record this kind of job too.", owner_kind),
    _name_option("--kueue-namespace", Rules.kueue_namespace, "Where Kueue runs."),
    _name_option("--kueue-deployment", Rules.kueue_deployment, "Kueue's Deployment."),
    _name_option("--kueue-config-map", Rules.kueue_config_map, "Kueue's ConfigMap."),
)
