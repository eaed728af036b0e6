"""How often each sign of impersonation fires on each corpus's ham and spam, and what that changes.

    python -m benchmarks.findings [--keep FOLDER] [--show ham]

No corpus comes with a site's config, so the signs that need `[site]` never fire here.
"""

import collections
import tempfile
import time
from pathlib import Path

from benchmarks.corpora import messages, parser_for, print_table, unpack
from benchmarks.left_out import build_starters, folds_of, in_use
from mailfilter.checks import FACTS
from mailfilter.checks.points import FINDINGS, SIGNS
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.verdict import SPAM_SCORE

CORPORA = ("strangers", "wanted", "newsletters", "modern", "junk", "recent")
BATCH = 32


def judged(scratch, name, config):
    """Each message's case and label, under a starter that has not seen it."""
    labels = dict(messages(scratch / name, ""))
    for starter, paths in folds_of(scratch, name):
        with in_use(starter):
            engine = Engine(config)
            yield from ((path, engine.assess(path.read_bytes()), labels[path]) for path in paths)


def count(cases, show):
    """By (row of the table, whether it is spam)."""
    counts = collections.Counter()
    for path, case, is_spam in cases:
        added = sum(finding.points for finding in case.facts)
        without = case.score - added
        rows = ["messages", *(finding.sign or finding.name for finding in case.facts)]
        rows += ["any points"] * (added > 0)
        rows += ["flagged without"] * (without >= SPAM_SCORE)
        rows += ["flagged with"] * case.verdict.is_spam
        counts.update((row, is_spam) for row in rows)
        if show == ("spam" if is_spam else "ham"):
            for one in [finding for finding in case.facts if finding.points]:
                print(f"{path.name[:20]} {without:.1f} {one.points} [{one.sign}] {one.detail}")
    return counts


def cost(engine, mail):
    """CPU microseconds a message, of the checks that need no model and of all else in scoring."""
    engine.load()
    engine._checks = tuple(check for check in engine._checks if check not in FACTS)
    checks = rest = 0.0
    for first in range(0, len(mail), BATCH):
        raws = [path.read_bytes() for path, _ in mail[first : first + BATCH]]
        start = time.thread_time()
        cases = engine.assess_all(raws)
        middle = time.thread_time()
        for check in FACTS:
            for case in cases:
                case.apply(check)
        checks, rest = checks + time.thread_time() - middle, rest + middle - start
    return (
        f"{1e6 * rest / len(mail):.0f}",
        f"{1e6 * checks / len(mail):.0f}",
        f"{checks / rest:.0%}",
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--show", choices=("ham", "spam"), help="print each finding in this class")
    parser.add_argument("--cost", action="store_true", help="time the checks instead")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse starters")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config, scratch = Config(state=f"{folder}/state"), options.keep or Path(folder)
        if options.cost:
            mail = {
                x: messages(unpack(options.corpora, x, scratch), "")[:500] for x in options.only
            }
            rows = ([name, *cost(Engine(config), some)] for name, some in mail.items())
            print_table("CPU µs a message", ["Corpus", "The rest", "Checks", "Added"], rows)
            return
        build_starters(options.corpora, scratch)
        counts = [count(judged(scratch, name, config), options.show) for name in options.only]

    def cells(row):
        return [f"{one[row, False]:,} / {one[row, True]:,}" for one in counts]

    fired = {row for one in counts for row, _ in one}
    kinds = [kind for signs in (*SIGNS.values(), FINDINGS) for kind in signs if kind in fired]
    rows = ["messages", *dict.fromkeys(kinds), "any points", "flagged without", "flagged with"]
    print_table("Ham / spam", ["Sign", *options.only], ([row, *cells(row)] for row in rows))


if __name__ == "__main__":
    main()
