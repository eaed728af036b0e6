"""What a fresh install, without DNS, makes of a small company's mail. The mail is model-written.

python -m benchmarks.office_mail [--half design] [--show]
"""

import argparse
import collections
import tempfile
from pathlib import Path

from benchmarks.corpora import print_table
from benchmarks.office_mail import SITE, letters
from tests.checks.impersonation.mail import engine_for

HALVES = ("design", "held-out")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", nargs="+", choices=HALVES, default=HALVES)
    parser.add_argument("--show", action="store_true", help="print the design half's mistakes")
    options, counts = parser.parse_args(), collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        engine = engine_for(Path(folder), SITE)
        for letter in letters():
            if (half := HALVES[letter.is_held_out]) not in options.half:
                continue
            verdict = engine.assess(letter.raw).verdict
            counts[letter.wording, half, letter.is_spam, verdict.is_spam] += 1
            if options.show and not letter.is_held_out and verdict.is_spam != letter.is_spam:
                points = [f"{one.name} {one.points:.1f}" for one in verdict.findings]
                print(f"{letter.kind}: {letter.subject}: {', '.join(points)}")

    def share(*group):
        return f"{counts[*group, True]} of {counts[*group, True] + counts[*group, False]}"

    groups = [(wording, half) for wording in ("usual", "mild") for half in options.half]
    rows = ([*group, share(*group, True), share(*group, False)] for group in groups)
    header = ["Wording", "Half", "Spam caught", "Wanted mail flagged"]
    print_table("Model-written mail", header, rows)


if __name__ == "__main__":
    main()
