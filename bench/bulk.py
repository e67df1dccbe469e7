"""Import speed, disk, and how the commands that read everything grow."""

from bench.baseline import baseline, kb_on_disk
from bench.rig import Cost, Rig, command, report
from bench.traffic import traffic


def measure(rig: Rig) -> None:
    base, small = baseline(rig.server_url), traffic().copies_for(rig.scaled(900))
    costs: dict[str, list[Cost]] = {"import": [], "verify": [], "export": [], "rebuild": []}
    for copies in (small, 10 * small):
        file = traffic().write(rig.folder / "watch.jsonl", range(copies))
        with rig.database() as url:
            costs["import"].append(command("import", file, "--database-url", url))
            kb = kb_on_disk(url) / (copies * traffic().workloads)
            for name in ("verify", "export", "rebuild"):
                costs[name].append(command(name, "--database-url", url))
        file.unlink()
    rate = 10 * small * traffic().changes / costs["import"][1].seconds
    report("Import", f"{rate:,.0f} changes/s, {rate / base.changes_per_second:.1f} times the baseline")
    report("Disk after an import", f"{kb:.1f} KB a Workload, {kb / base.kb_per_workload:.0%} of the baseline")
    sizes = f"{small * traffic().workloads:,} and {10 * small * traffic().workloads:,} Workloads"
    for name, (few, many) in costs.items():
        times = f"{few.seconds:.1f} s and {many.seconds:.1f} s"
        report(f"`{name}`, {sizes}", f"{times}; {few.peak_mib:.0f} MiB and {many.peak_mib:.0f} MiB")
