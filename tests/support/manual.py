"""Reads the manual's Markdown, and follows its examples as a reader would."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from click.testing import CliRunner

from cli.main import main

CHECKOUT = Path(__file__).parents[2]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])

_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def blocks(page):
    """Each one's language and text, with continued lines joined."""
    return [(language, text.replace("\\\n", "")) for language, text in _BLOCK.findall(page.read_text())]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def follow(page):
    """Writes the page's files, runs its `console` blocks, and holds each output to what the page shows."""
    steps = []
    for language, text in blocks(page):
        if language == "sh" and text.startswith("cat >"):
            steps.append((text, ""))
        elif language == "console":
            steps += [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", text)[1:]]
    assert steps
    status = 0
    for command, shown in steps:
        if command == "echo $?":
            status, output = 0, str(status)
        else:
            assert status == 0, f"the page does not show the exit status before: {command}"
            status, output = execute(command)
        assert is_shown_as(output, shown), f"{page.name} shows other output for: {command}\n\n{output}"
    assert status == 0


def execute(command):
    """The exit status and the output. kueue-history runs in this process, which spares its imports."""
    if not command.startswith("kueue-history "):
        done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr
    command, _, file = command.partition(" > ")
    arguments = shlex.split(os.path.expandvars(command), comments=True)[1:]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    if file:
        Path(file).write_text(result.stdout)
    return result.exit_code, result.stderr if file else result.output


def is_shown_as(output, shown):
    """Lines may be wrapped and columns spaced otherwise, and `...` stands for any text."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
    return bool(re.fullmatch(".*".join(parts), " ".join(output.split())))
