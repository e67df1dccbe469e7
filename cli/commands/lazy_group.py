"""A group that imports a command's code only when it runs, which keeps --help quick."""

from collections import UserDict
from importlib import import_module
from typing import Any

import click


class LazyCommands(UserDict[str, Any]):
    """It holds each command's place under cli.commands, as `module:function`, and gives the command."""

    def __getitem__(self, name: str) -> Any:
        module, _, function = self.data[name].partition(":")
        return getattr(import_module(f"cli.commands.{module}"), function)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            example = f"{ctx.command_path} COMMAND {error.option_name} ..."
            raise click.UsageError(f"Options follow the command: {example}", ctx) from None
