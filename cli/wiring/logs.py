"""Logs go to standard error: readable on a terminal, and JSON anywhere else."""

import logging
import sys
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any

import click
import structlog

from cli.options import gathered, option
from cli.output.terminal import printable


@dataclass(frozen=True)
class Logs:
    log_level: str = "info"
    log_format: str = "auto"

    def start(self) -> None:
        as_text = self.log_format == "text" or (self.log_format == "auto" and sys.stderr.isatty())
        stamps: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
        # Tracebacks as plain text: the richer forms print local variables, which can hold a token.
        rendering: list[Any] = [structlog.processors.format_exc_info]
        if as_text:
            plain = structlog.dev.plain_traceback
            rendering += [
                _as_printable,
                structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=plain),
            ]
        else:
            rendering.append(structlog.processors.JSONRenderer())
        structlog.configure(
            processors=stamps + rendering,
            wrapper_class=structlog.make_filtering_bound_logger(self.log_level),
            logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        )
        # Libraries may log requests and statements below WARNING, whatever our own level is.
        handler = logging.StreamHandler()
        unwrap = structlog.stdlib.ProcessorFormatter.remove_processors_meta
        handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=[*stamps, unwrap, *rendering]))
        logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def _as_printable(logger: Any, method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    return {
        key: printable(value) if isinstance(value, str) and key != "exception" else value
        for key, value in event.items()
    }


log_options = gathered(
    "logs",
    Logs,
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        default="info",
        show_default=True,
    ),
    option("--log-format", type=click.Choice(["auto", "text", "json"]), default="auto", show_default=True),
)
