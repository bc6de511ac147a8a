#!/usr/bin/env python3
"""Measures how much of each yardstick load only one thread can do, and predicts the speed-up on many cores.

Usage: serial.py [--lkp PATH] [--scale 1.0] [--runs 3] [--cores 16] [--dir FOLDER] [WORKLOAD...]
It needs `pip install duckdb`.

A run on two threads times its own serial work: the time in which no other thread has any, waits for the disk included,
and the time under each lock. A share is that time over the time of a run on one thread. The fastest run counts.

Amdahl's law with the sum of the shares gives the low prediction. Different locks can be held at the same time, so the
high one counts only the busiest lock. Neither knows of a limit in the memory or in the disk.
"""

import argparse
import json
import shutil
from pathlib import Path

from yardstick import DATA, LKP, VARIANTS, WORKLOADS, generate, measure


def report(name: str, args: argparse.Namespace) -> None:
    load = (WORKLOADS | VARIANTS)[name]
    folder = generate(name, load, args.scale, args.dir)
    command = [str(args.lkp.resolve()), "run", "job.toml", "--time-serial-work"]

    def run(threads: int) -> tuple[float, dict[str, float]]:
        if not load.prepare:
            shutil.rmtree(folder / "job.lkp", ignore_errors=True)
        seconds, _, printed = measure([*command, "--threads", str(threads)], folder, load.cap_mib)
        return seconds, json.loads(printed)

    if load.prepare:
        measure([*command, "--input", load.prepare["lkp"]], folder)
    pairs = [(run(1), run(2)) for _ in range(args.runs)]
    (whole, _), (_, times) = (min(runs, key=lambda run: run[0]) for runs in zip(*pairs, strict=True))
    shares = {activity: seconds / whole for activity, seconds in times.items()}
    serial, alone = sum(shares.values()), shares["alone"]
    busiest = max(share for activity, share in shares.items() if activity != "alone")
    low, high = 1 / (serial + (1 - serial) / args.cores), 1 / (alone + max(busiest, (1 - alone) / args.cores))
    parts = ", ".join(f"{activity} {share:.1%}" for activity, share in shares.items())
    print(f"{name}: {whole:.2f} s on one thread, {serial:.1%} serial ({parts})")
    print(f"  predicted on {args.cores} cores: {low:.1f} to {high:.1f} times as fast as on one", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=[name for name in WORKLOADS if name != "nearest"])
    parser.add_argument("--lkp", type=Path, default=LKP)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--dir", type=Path, default=DATA)
    args = parser.parse_args()
    for name in args.workloads:
        report(name, args)


if __name__ == "__main__":
    main()
