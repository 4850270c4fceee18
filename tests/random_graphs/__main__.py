"""Compares the converter with TensorFlow on random graphs. Exits with 1 if any is converted wrongly or crashes."""

import argparse
import collections
import multiprocessing
import os
import re
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from harness import binary
from random_graphs.trial import Outcome, Verdict, bundles, try_seeds

_BATCH = 50  # TensorFlow never frees all of a traced graph, so workers are replaced after this many bundles.
_SECONDS_PER_BUNDLE = 300


def _work(seeds, keep):
    signal.alarm(_SECONDS_PER_BUNDLE)
    try:
        return try_seeds(seeds, keep)
    except Exception as error:
        if len(seeds) > 1:
            return [outcome for seed in seeds for outcome in _work([seed], keep)]
        return [Outcome(seeds[0], Verdict.FAILED, f"the generator's own fault: {error!r}")]
    finally:
        signal.alarm(0)


def _run(work, jobs, keep):
    """Yields an outcome for each seed of each bundle. A crash or a hang in a runtime costs only its own graph."""
    pending = collections.deque(work)
    while pending:
        batch = [pending[index] for index in range(min(_BATCH, len(pending)))]
        # Forking is safe: this process has imported TensorFlow, but never starts its threads.
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"))
        try:
            for future in [pool.submit(_work, seeds, keep) for seeds in batch]:
                yield from future.result()
                pending.popleft()
        except BrokenProcessPool:
            pool.shutdown()
            seeds = pending.popleft()
            if jobs == 1 and len(seeds) == 1:
                yield Outcome(seeds[0], Verdict.FAILED, "ONNX Runtime or TensorFlow crashed or hung")
            else:
                yield from _run([[seed] for seed in seeds], 1, keep)
        finally:
            pool.shutdown(cancel_futures=True)


def _reason(outcome):
    """A refusal's first lines, without the names and numbers that differ between graphs."""
    message = outcome.detail.partition(": ")[2].partition("\n$ ")[0]
    return " ".join(re.sub(r"""'[^']*'|"[^"]*"|\[[^]]*]|\b\d+\b""", "_", message).split())[:200]


def main():
    parser = argparse.ArgumentParser(prog="tools/random_graphs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed; the others follow")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep failed and refused graphs in DIR/SEED")
    options = parser.parse_args()
    if not binary().exists():
        parser.error(f"{binary()} does not exist")

    tally, refusals = collections.Counter(), collections.defaultdict(list)
    for outcome in _run(bundles(range(options.seed, options.seed + options.count)), options.jobs, options.keep):
        tally[outcome.verdict] += 1
        if outcome.verdict == Verdict.FAILED:
            print(outcome, flush=True)
        elif outcome.verdict != Verdict.PASSED:
            refusals[outcome.verdict, _reason(outcome)].append(outcome.seed)
    for (verdict, reason), seeds in sorted(refusals.items(), key=lambda item: -len(item[1])):
        print(f"{len(seeds)} {verdict}, as with --seed {seeds[0]}: {reason}")
    print(", ".join(f"{tally[verdict]} {verdict}" for verdict in Verdict))
    return 1 if tally[Verdict.FAILED] else 0


if __name__ == "__main__":
    sys.exit(main())
