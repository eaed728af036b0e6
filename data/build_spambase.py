"""Writes spambase.csv from spam.rda, the copy of UCI Spambase in the R package kernlab.

    apt-get download r-cran-kernlab && dpkg -x r-cran-kernlab_*.deb kernlab
    python data/build_spambase.py kernlab/usr/lib/R/site-library/kernlab/data/spam.rda

Needs the `data` extra. Stops without writing unless the columns are the expected ones.
"""

import argparse
import csv
from pathlib import Path

from mailfilter.featurize.spambase import FEATURE_NAMES, KERNLAB_NAMES


def main() -> None:
    import rdata

    parser = argparse.ArgumentParser(description="Write spambase.csv from kernlab's spam.rda.")
    parser.add_argument("rda", type=Path)
    frame = rdata.read_rda(parser.parse_args().rda)["spam"]
    if list(frame.columns) != [*KERNLAB_NAMES, "type"]:
        parser.error("these are not the columns of kernlab's spam data")
    with Path(__file__).with_name("spambase.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*FEATURE_NAMES, "spam"])
        for *values, label in frame.itertuples(index=False):
            writer.writerow([*(f"{value:.15g}" for value in values), int(label == "spam")])


if __name__ == "__main__":
    main()
