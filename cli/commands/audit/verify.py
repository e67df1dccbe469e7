"""`verify`: has the record been altered?"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click
from msgspec.structs import replace

from cli import options
from cli.options import EXISTING_FILE, keys, option
from cli.output.exit_codes import FINDING
from cli.output.progress import progress_bar
from cli.output.terminal import print_csv, print_json, say
from cli.wiring.storage import Storage, storage_options
from history.contract.record.verification import (
    ClusterVerification,
    Tampering,
    Verification,
)
from history.contract.tabular import items_to_csv
from history.errors import HistoryError, NotFoundError, UsageError
from history.journal.chain import ChainCheck, Head
from history.journal.checkpoints import Anchor, SignatureError, read_checkpoints
from history.journal.verification import format_utc, name_checkpoints, verification_of, verify_export
from ingest.files.decoding import decoded_lines

if TYPE_CHECKING:
    from history.journal.signatures import PublicKey


@click.command()
@click.argument("export_file", metavar="[EXPORT]", required=False, type=click.File("rb"))
@option(
    "--checkpoint",
    "checkpoint_files",
    multiple=True,
    type=EXISTING_FILE,
    help="The chain must pass through the checkpoints in this file.",
)
@keys.public_keys
@option("--journal-only", is_flag=True, help="Leave the projections out: quicker, and works on a replica.")
@options.output
@options.cluster("By default, every cluster.", default=None)
@storage_options
def verify(
    export_file: BinaryIO | None,
    checkpoint_files: tuple[Path, ...],
    public_keys: "Sequence[PublicKey]",
    journal_only: bool,
    output: str,
    cluster: str | None,
    storage: Storage,
) -> None:
    """Check the journal's hash chain and everything derived from it. A finding exits with 3.

    Given a file from `export`, it checks that instead, and needs no database.
    """
    if public_keys and not checkpoint_files:
        raise UsageError("--public-key checks the signatures of checkpoints: give some with --checkpoint")
    try:
        anchors = [anchor for path in checkpoint_files for anchor in _read_checkpoints(path, public_keys)]
    except SignatureError as error:
        finding = Tampering(error.kind, error.seq, str(error))
        results = [
            ClusterVerification(cluster=name, finding=finding) for name in error.clusters or ["unknown"]
        ]
    else:
        if export_file:
            results = [
                verify_export(decoded_lines(export_file), anchors, must_be_anchored=bool(checkpoint_files))
            ]
        else:
            results = _verify_database(storage, cluster, anchors, projections=not journal_only)
        results = [
            replace(each, signatures_checked=bool(public_keys and each.checkpoints)) for each in results
        ]
    verification = Verification(not any(each.finding for each in results), results)
    if output == "json":
        print_json(verification)
    elif output == "csv":
        print_csv(items_to_csv(ClusterVerification, results))
    else:
        _show(verification)
    click.get_current_context().exit(0 if verification.intact else FINDING)


def _read_checkpoints(path: Path, public_keys: "Sequence[PublicKey]") -> list[Anchor]:
    try:
        with path.open("rb") as file:
            return read_checkpoints(b"\n".join(decoded_lines(file)).decode(), public_keys)
    except (OSError, ValueError, RecursionError) as error:
        raise HistoryError(f"{path} is not what `kueue-history checkpoint` writes: {error}") from None


def _verify_database(
    storage: Storage, cluster: str | None, anchors: list[Anchor], *, projections: bool
) -> list[ClusterVerification]:
    # Imported here, since an export is verified with no database.
    from store.maintenance import verify as stored
    from store.queries.verdicts.storing import check_verdicts

    def verify_one(name: str, heads: list[Head], advance: Callable[[int], None]) -> ChainCheck:
        check = stored.verify(database, name, heads, advance, projections=projections)
        if projections:
            check_verdicts(database, name)
        return check

    with storage.open() as database:
        # A cluster that a checkpoint knows must be there.
        lengths = {each.cluster: 0 for each in anchors if each.head.seq} | stored.recorded_clusters(database)
        if cluster and cluster not in lengths:
            raise NotFoundError(f"no cluster is recorded as {cluster!r}")
        outcomes = []
        for name in [cluster] if cluster else sorted(lengths):
            own = [each for each in anchors if each.cluster == name]
            heads = [each.head for each in own]
            with progress_bar(f"Verifying {name}", lengths[name] * (2 if projections else 1)) as advance:
                check = partial(verify_one, name, heads, advance)
                outcome = verification_of(name, check, own, projections=projections)
            outcomes.append(outcome)
        if not any(each.seq or each.finding for each in outcomes):
            raise storage.nothing_recorded(database, cluster, "verify")
    return outcomes


def _show(verification: Verification) -> None:
    for each in verification.clusters:
        if each.finding:
            say(f"Cluster {each.cluster} does not verify: {each.finding.detail}.", bold=True)
            continue
        say(
            f"Cluster {each.cluster} is intact: {each.entries:,} entries, in a chain of {each.seq:,}.",
            bold=True,
        )
        say(f"Head: {each.link}", indent=2)
        if each.projections_checked:
            say("The projections agree with the journal.", indent=2)
        if each.prunings:
            entries, before = (
                sum(one.entries for one in each.prunings),
                max(one.before for one in each.prunings),
            )
            say(
                f"{entries:,} entries from before {before.isoformat(timespec='seconds')} were pruned.",
                indent=2,
            )
        if each.namespace:
            say(_of_a_tenant(each), indent=2)
        for line in _anchoring(each):
            say(line, indent=2)


def _of_a_tenant(result: ClusterVerification) -> str:
    return (
        f"It is for namespace {result.namespace} alone, so it cannot show that none of its entries "
        f"is missing. It says that {result.withheld:,} were left out for naming another tenant's object."
    )


def _anchoring(result: ClusterVerification) -> list[str]:
    if not result.anchored_seq:
        return ["Without a --checkpoint of this cluster, a chain that was rewritten whole would pass too."]
    checked, beyond = result.checkpoints_checked, result.checkpoints_beyond_end
    lines = [
        f"It passes through {len(checked)} of the {len(checked + beyond)} checkpoints given: "
        f"{name_checkpoints(checked)}."
        if beyond
        else f"It passes through every checkpoint given ({len(checked)}): {name_checkpoints(checked)}."
    ]
    if result.signatures_checked:
        lines.append("Each was signed with the key given.")
    if result.anchored_seq < result.seq:
        lines.append(f"No checkpoint vouches for the entries after {result.anchored_seq:,}.")
    if beyond:
        lines.append(f"Beyond its end, and so not checked: {name_checkpoints(beyond)}.")
        lines.append(
            f"It says that it was made at {format_utc(result.exported_at)}. If it was made after a "
            "checkpoint beyond its end, it was cut short."
            if result.exported_at
            else "It does not say when it was made. If that was after a checkpoint beyond its end, "
            "it was cut short."
        )
    return lines
