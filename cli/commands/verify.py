"""`verify`: has the record been altered?"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from cli.output.progress import progress_bar
from cli.output.terminal import print_json, say
from cli.wiring import options
from cli.wiring.options import option
from cli.wiring.storage import Storage, storage_options
from history.contract.tabular import items_to_csv
from history.contract.verification import ClusterVerification, PruningSummary, Tampering, Verification
from history.errors import HistoryError, NotFoundError
from history.journal.chain import ChainCheck, TamperingError
from history.journal.checkpoints import ClusterHead, read_checkpoints
from history.journal.exports import Export
from ingest.files.decoding import decoded_lines


@click.command()
@click.argument("export_file", metavar="[EXPORT]", required=False, type=click.File("rb"))
@option(
    "--checkpoint",
    "checkpoint_files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The chain must pass through the checkpoints in this file.",
)
@option("--journal-only", is_flag=True, help="Leave the projections out: quicker, and works on a replica.")
@options.output
@options.cluster("By default, every cluster.", default=None)
@storage_options
def verify(
    export_file: BinaryIO | None,
    checkpoint_files: tuple[Path, ...],
    journal_only: bool,
    output: str,
    cluster: str | None,
    storage: Storage,
) -> None:
    """Check the journal's hash chain and everything derived from it. A finding exits with 3.

    Given a file from `export`, it checks that instead, and needs no database.
    """
    checkpoints = [head for path in checkpoint_files for head in _read_checkpoints(path)]
    if export_file:
        results = [_verify_export(export_file, checkpoints)]
    else:
        results = list(_verify_database(storage, cluster, checkpoints, projections=not journal_only))
    verification = Verification(not any(each.finding for each in results), results)
    if output == "json":
        print_json(verification)
    elif output == "csv":
        click.echo(items_to_csv(ClusterVerification, results).encode(), nl=False)
    else:
        _show(verification)
    click.get_current_context().exit(0 if verification.intact else TamperingError.exit_code)


def _read_checkpoints(path: Path) -> list[ClusterHead]:
    try:
        with path.open("rb") as file:
            return read_checkpoints(b"\n".join(decoded_lines(file)).decode())
    except (OSError, ValueError, RecursionError) as error:
        raise HistoryError(f"{path} is not what `kueue-history checkpoint` writes: {error}") from None


def _verify_export(file: BinaryIO, checkpoints: list[ClusterHead]) -> ClusterVerification:
    export = Export(decoded_lines(file), checkpoints)
    cluster = export.header.cluster
    own = sum(each.cluster == cluster for each in checkpoints)
    if checkpoints and not own:
        raise HistoryError(f"the export is of cluster {cluster!r}, and no checkpoint is")

    def check() -> ChainCheck:
        for _ in export.observations():
            pass
        return export.check

    return _outcome(cluster, check, own, projections=False)


def _verify_database(
    storage: Storage, cluster: str | None, checkpoints: list[ClusterHead], *, projections: bool
) -> Iterator[ClusterVerification]:
    # Imported here, since an export is verified with no database.
    from store.maintenance import verify as stored

    with storage.open() as database:
        # A cluster that a checkpoint knows must be there.
        lengths = {each.cluster: 0 for each in checkpoints} | stored.recorded_clusters(database)
        if cluster and cluster not in lengths:
            raise NotFoundError(f"no cluster is recorded as {cluster!r}")
        for name in [cluster] if cluster else sorted(lengths):
            heads = [each.head for each in checkpoints if each.cluster == name]
            with progress_bar(f"Verifying {name}", lengths[name] * (2 if projections else 1)) as advance:
                check = partial(stored.verify, database, name, heads, advance, projections=projections)
                outcome = _outcome(name, check, len(heads), projections=projections)
            yield outcome


def _outcome(
    cluster: str, run: Callable[[], ChainCheck], checkpoints: int, *, projections: bool
) -> ClusterVerification:
    try:
        check = run()
    except TamperingError as error:
        return ClusterVerification(cluster=cluster, finding=Tampering(error.kind, error.seq, str(error)))
    return ClusterVerification(
        cluster=cluster,
        entries=check.held,
        seq=check.head.seq,
        link=check.head.link.hex(),
        checkpoints=checkpoints,
        projections_checked=projections,
        prunings=[PruningSummary(at, each.before, each.entries) for at, each in check.prunings],
    )


def _show(verification: Verification) -> None:
    if not verification.clusters:
        say("Nothing is recorded, so there is nothing to verify.")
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
        if each.checkpoints:
            say(f"It passes through every checkpoint given ({each.checkpoints}).", indent=2)
        else:
            say("Without --checkpoint, a chain that was rewritten whole would pass too.", indent=2)
