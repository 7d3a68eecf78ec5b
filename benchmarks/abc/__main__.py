"""Compares a cheap model with memory, the same without, and a strong model. It calls them, and so costs money."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from awm import AwmError
from benchmarks.abc.summary import summarise, table
from benchmarks.abc.tasks import TASKS
from benchmarks.abc.trials import ARMS, trials
from benchmarks.places import RESULTS
from mwa import ConfigError, Limits
from mwa.config import load_config
from mwa.models import Models
from mwa.tools.sandbox import sandbox_problem


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        _measure(_parser().parse_args(arguments))
    except AwmError as error:
        sys.exit(str(error))


def _measure(args: argparse.Namespace) -> None:
    config = load_config()
    pair = Models.of(config, args.cheap, args.strong)
    if "C" in args.arms and pair.cheap.name == pair.strong.name:
        raise ConfigError("Arm C needs a second model. Give --strong, or leave it out with --arms A B.")
    if (problem := sandbox_problem()) and not args.unconfined:
        raise ConfigError(f"The models' code would run unconfined, since {problem}. Give --unconfined to allow it.")
    models = {arm: (pair.strong if arm == "C" else pair.cheap).name for arm in args.arms}
    tasks, limits = [TASKS[name] for name in dict.fromkeys(args.tasks)], Limits(steps=args.steps, usd=args.max_usd)
    out = args.out or RESULTS / f"abc-{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}"
    out.mkdir(parents=True, exist_ok=True)
    done = []
    with tempfile.TemporaryDirectory() as scratch, (out / "bench.jsonl").open("w", buffering=1) as log:
        for trial in trials(
            config, models, tasks, rounds=args.rounds, seed=args.seed, limits=limits, scratch=Path(scratch)
        ):
            done.append(trial)
            print(json.dumps(asdict(trial)), file=log)
            print(f"Round {trial.round}, {trial.arm}, {trial.task}: {trial.fault or 'passed'}", file=sys.stderr)
    rows = summarise(done)
    (out / "summary.json").write_text(json.dumps({"models": models, "seed": args.seed, "rows": rows}, indent=2) + "\n")
    print(f"{table(rows)}\n\nSaved in {out}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.abc", description=__doc__)
    parser.add_argument("--cheap", help="provider:model for arms A and B. By default, mwa's own")
    parser.add_argument("--strong", help="provider:model for arm C")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=8, help="the most for one trial")
    parser.add_argument("--max-usd", type=float, default=0.5, help="the most for one trial")
    parser.add_argument("--seed", type=int, default=0, help="for the cases and their order. Models are not seeded")
    parser.add_argument("--out", type=Path, help="a folder for bench.jsonl and summary.json")
    parser.add_argument("--unconfined", action="store_true", help="run even without bubblewrap")
    return parser


if __name__ == "__main__":
    main()
