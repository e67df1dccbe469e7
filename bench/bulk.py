"""How the commands that read everything grow."""

from bench.rig import Cost, Rig, command, report
from bench.traffic import traffic


def measure(rig: Rig) -> None:
    small = traffic().copies_for(rig.scaled(900))
    costs: dict[str, list[Cost]] = {"import": [], "verify": [], "export": [], "rebuild": []}
    for copies in (small, 10 * small):
        file = traffic().write(rig.folder / "watch.jsonl", range(copies))
        with rig.database() as url:
            costs["import"].append(command("import", file, "--database-url", url))
            for name in ("verify", "export", "rebuild"):
                costs[name].append(command(name, "--database-url", url))
        file.unlink()
    sizes = f"{small * traffic().workloads:,} and {10 * small * traffic().workloads:,} Workloads"
    for name, (few, many) in costs.items():
        times = f"{few.seconds:.1f} s and {many.seconds:.1f} s"
        report(f"`{name}`, {sizes}", f"{times}; {few.peak_mib:.0f} MiB and {many.peak_mib:.0f} MiB")
