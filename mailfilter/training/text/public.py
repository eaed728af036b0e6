"""Public mail as hashed rows, which every `train` must go on getting right.

The mail may not be passed on, so a row keeps only its common words, in no order. A site may change
the weights of those, which the rows then hold in place, and of features that are rare in public
mail. The weights of common 4-grams and of a message's form stay the starter's.
"""

import functools
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.tokens.hashing import group_mask
from mailfilter.models.base import Bools
from mailfilter.models.linear import Rows
from mailfilter.state import folder as folders
from mailfilter.state.folder import Arrays, Stored, load_model

FOLDS = 4
WORDS = group_mask("words")  # no text can be rebuilt from these, as it can from 4-grams
FORM = group_mask("structure", "traits")
ABOUT = np.dtype(
    [
        ("identity", "<u8"),
        ("is_spam", "?"),
        ("fold", "u1"),
        ("is_probe", "?"),  # real wanted mail of today, which measures the threshold
        ("is_stranger", "?"),  # the probes that the budget is stated for
        ("margin", "<f4"),  # from a starter that had left its fold out
    ]
)


class PublicMail(msgspec.Struct, frozen=True):
    rows: Rows
    about: NDArray[np.void]
    is_common: Bools  # for each bucket

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {f"public_{name}": array for name, array in self.rows._asdict().items()}
        return arrays | {"public_about": self.about, "common": np.packbits(self.is_common)}


def short_identity(identity: bytes) -> int:
    return int.from_bytes(identity[:8], "little")


def public_mail() -> PublicMail:
    return _load(folders.shipped("starter"))


@functools.lru_cache(maxsize=1)
def _load(folder: Path) -> PublicMail:
    def build(_: Stored, arrays: Arrays) -> PublicMail:
        rows = Rows(*(arrays[f"public_{name}"] for name in Rows._fields))
        return PublicMail(rows, arrays["public_about"], np.unpackbits(arrays["common"]).view(bool))

    mail: PublicMail = load_model(folder, Stored, build)
    return mail
