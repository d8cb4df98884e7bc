"""Prints the tables of docs/statistics.md: each figure in the world where it does worst.

python -m benchmarks.simulation [--trials 500] [--authors 3 10] [--worlds]
"""

import argparse

from benchmarks.simulation import AUTHORS, simulate
from benchmarks.simulation.tally import worst

HEADINGS = {"interval": "95% interval: coverage", "test": "5% test: false findings"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--authors", type=int, nargs="+", default=AUTHORS)
    parser.add_argument("--worlds", action="store_true", help="also name the world of each figure that errs over 7%%")
    given = parser.parse_args()
    found = {size: worst(tallies) for size, tallies in simulate(given.trials, tuple(given.authors), -1).items()}
    figures = dict.fromkeys(figure for by_figure in found.values() for figure in by_figure)
    for kind, heading in HEADINGS.items():
        print(f"\n| {heading} | {' | '.join(f'{size} authors' for size in found)} |\n|{'---|' * (1 + len(found))}")
        for name in (name for its_kind, name in figures if its_kind == kind):
            rates = [by_figure[kind, name][0] if (kind, name) in by_figure else None for by_figure in found.values()]
            cells = [
                "withheld" if rate is None else f"{100 * (rate if kind == 'test' else 1 - rate):.1f}" for rate in rates
            ]
            print(f"| {name} | {' | '.join(cells)} |")
    for size, by_figure in found.items() if given.worlds else []:
        print(
            *(f"{size}: {figure} {rate:.3f} {world}" for figure, (rate, world) in by_figure.items() if rate > 0.07),
            sep="\n",
        )
