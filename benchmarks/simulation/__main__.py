"""Prints the tables in docs/statistics.md, which report each statistic in the world where it performs worst.

Usage: python -m benchmarks.simulation [--trials 500] [--authors 3 10] [--worlds]
"""

import argparse

from benchmarks.simulation import AUTHORS, simulate
from benchmarks.simulation.tally import worst_error_rates

HEADINGS = {"interval": "95% interval: coverage", "test": "5% test: false findings"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--authors", type=int, nargs="+", default=AUTHORS)
    parser.add_argument("--worlds", action="store_true", help="also name the world of each figure that errs over 7%%")
    arguments = parser.parse_args()
    rates_by_size = {
        size: worst_error_rates(tallies)
        for size, tallies in simulate(arguments.trials, tuple(arguments.authors), -1).items()
    }
    statistics = dict.fromkeys(statistic for by_statistic in rates_by_size.values() for statistic in by_statistic)
    for kind, heading in HEADINGS.items():
        columns = [f"{size} authors" for size in rates_by_size]
        print(f"\n| {heading} | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
        for name in (name for statistic_kind, name in statistics if statistic_kind == kind):
            rates = [
                by_statistic[kind, name][0] if (kind, name) in by_statistic else None
                for by_statistic in rates_by_size.values()
            ]
            cells = [
                "withheld" if rate is None else f"{100 * (rate if kind == 'test' else 1 - rate):.1f}" for rate in rates
            ]
            print(f"| {name} | {' | '.join(cells)} |")
    for size, by_statistic in rates_by_size.items() if arguments.worlds else []:
        print(
            *(
                f"{size}: {statistic} {rate:.3f} {world}"
                for statistic, (rate, world) in by_statistic.items()
                if rate > 0.07
            ),
            sep="\n",
        )
