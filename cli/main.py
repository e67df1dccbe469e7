"""The entry point: the commands, and how an error ends one."""

import errno
import gc
import io
import os
import sys
from typing import Any

import click

from cli.commands.lazy_group import LazyCommands, LazyGroup
from cli.output.exit_codes import INTERRUPTED
from cli.output.terminal import printable
from history.errors import HistoryError

# By section of the help: each command's place under cli.commands, and what it does.
COMMANDS = {
    "Start": {
        "demo": ("start.demo:demo", "Try it on a bundled recording, with no cluster."),
        "run": ("start.serving:run", "Watch a cluster, and serve its history."),
        "watch": ("start.serving:watch", "Watch a cluster."),
        "serve": ("start.serving:serve", "Serve the API and the web pages."),
        "import": ("start.imports:import_files", "Read watch streams, dumps and logs."),
    },
    "Ask": {
        "ls": ("ask.workloads:ls", "List workloads."),
        "timeline": ("ask.timeline:timeline", "Show the whole life of a job or Pod."),
        "why": ("ask.why:why", "Explain why a job or Pod waited, was evicted or failed."),
        "evictions": ("ask.evictions:evictions", "List evictions and Pod disruptions."),
        "preemptions": ("ask.evictions:preemptions", "List who preempted whom."),
        "admissions": ("ask.admissions:admissions", "List reservations of quota, each with a verdict."),
        "queues": ("ask.queues:queues", "Show quota and usage, now or at any time."),
        "changes": ("ask.changes:changes", "List edits to queues, quotas and settings."),
    },
    "Audit": {
        "audit": ("audit.audit:audit", "Write one document: did each queue get what it was promised?"),
        "report": ("reports.report:report", "Account for quota, and audit fairness and preemptions."),
        "what-if": ("audit.what_if:what_if", "Replay a window under other quotas or policies."),
        "verify": ("audit.verify:verify", "Check that the record has not been altered."),
        "checkpoint": (
            "audit.checkpoint:checkpoint",
            "Write the head of the hash chain, for an auditor to keep.",
        ),
        "export": (
            "audit.export:export",
            "Write the journal so that it verifies by itself, or the views as Parquet.",
        ),
    },
    "Feed": {
        "feed": ("feed.feed:feed", "Print the steps of every life, as CloudEvents."),
        "forward": ("feed.forward:forward", "Deliver them to a webhook, to Slack or as traces."),
        "sql": ("feed.sql:sql", "Open psql on the views, or offer them to Grafana."),
    },
    "Operate": {
        "status": ("operate.status:status", "Show coverage, lag and gaps."),
        "migrate": ("operate.maintenance:migrate", "Create or upgrade the database's schema."),
        "rebuild": ("operate.maintenance:rebuild", "Recreate everything that is derived from the journal."),
        "judge": ("operate.judge:judge", "Store verdicts, for the SQL views and a quick audit."),
        "prune": ("operate.prune:prune", "Remove old history."),
    },
}
_PLACES = {name: place for section in COMMANDS.values() for name, (place, _) in section.items()}


class _Commands(LazyGroup):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(11), summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HistoryError as error:
            lines = (printable(line) for line in _with_hint(str(error)).splitlines())
            click.echo("Error: " + "\n".join(lines), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo(err=True)
            ctx.exit(INTERRUPTED)
        except OSError as error:
            # Click ends quietly on a closed pipe.
            if error.errno == errno.EPIPE:
                raise
            click.echo(f"Error: {printable(str(error))}", err=True)
            _drop_unwritable_output()
            ctx.exit(1)


def _with_hint(message: str) -> str:
    """It goes by the wording, since a server's error has nothing else."""
    if message.startswith("no cluster is recorded as") and not message.endswith(": none"):
        return f"{message}. Choose one with --cluster."
    if message.startswith("no Workload, job or Pod named"):
        return f"{message}\n`kueue-history ls --search TEXT` finds a part of a name."
    return message


def _drop_unwritable_output() -> None:
    """Python would try to write it again on the way out, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    "kueue-history",
    cls=_Commands,
    commands=LazyCommands(_PLACES),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="kueue-history")
def main() -> None:
    """What happened to a Kueue workload, and why, long after Kubernetes forgot.

    Options follow the command, and each has a variable: --database-url is KUEUE_HISTORY_DATABASE_URL.
    """
    # Batches and timelines are many small objects with no cycles, and the collector would keep visiting them.
    gc.set_threshold(200_000, 20, 20)
    # A stream that the caller closed is None.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
