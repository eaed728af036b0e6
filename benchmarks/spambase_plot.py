"""Draws the plot of logistic regression on Spambase, for each transform and penalty."""

import argparse
from pathlib import Path

from mailfilter.cli.output import stage
from mailfilter.evaluate.page import regularization_figure
from mailfilter.evaluate.spambase_study import study_spambase


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="the PNG file to write")
    parser.add_argument("--test-rows", type=Path, help="as for `mailfilter evaluate`")
    arguments = parser.parse_args()
    study = study_spambase(arguments.test_rows, stage, curve=False)
    figure = regularization_figure(study.fields["logistic"])
    figure.savefig(arguments.image, dpi=85, metadata={"Software": None})


if __name__ == "__main__":
    main()
