"""What the models in use have learned, what to expect of them, and what to do next.

`status`, `train` and the console all print these sentences.
"""

import time

import msgspec

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.models.metrics import clopper_pearson
from mailfilter.scoring.models import Models
from mailfilter.scoring.text.model import TextManifest, Validation
from mailfilter.state.folder import MANIFEST, SITE, ClassicsManifest, owner_of, read_stored
from mailfilter.state.upgrade import rebuild_status
from mailfilter.training.store import Refusal, last_refusal

_RETRAIN_AFTER = 50  # changes to the ledger
_ENOUGH_FOR_A_RATE = 200  # messages of the class

HELD = "The models that you rolled back to stay in use until you run `mailfilter train --force`."


class Counts(msgspec.Struct, frozen=True):
    ham: int = 0
    spam: int = 0


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """`status --json` prints this. docs/learning.md describes each field."""

    ham: int = 0
    spam: int = 0
    automatic: Counts = Counts()
    sampled: int = 0
    personal: Counts | None = None
    pending: int = 0
    users: int = 0
    state: str
    model: str
    is_starter: bool
    trained_at: float
    features: int
    summary: str
    classics: str
    validation: Validation | None
    judgement: list[str]
    can_roll_back: bool
    rollback_to: str | None
    is_rolled_back: bool
    refusal: Refusal | None
    advice: str


def model_status(config: Config) -> Status:
    """All that can be said without the ledger, which may be out of reach."""
    engine = Engine(config)
    engine.load()
    state, models, active = engine.state, engine.models(), engine.state.active()
    text, refusal = models.text.manifest, last_refusal(state)
    classics = read_stored(state.classics_folder(models.selection) / MANIFEST, ClassicsManifest)
    if models.is_outdated():
        advice = f"An earlier release wrote this state, and {rebuild_status(state)}."
    elif refusal:
        advice = f"The last training was refused: {refusal.cause}; otherwise use --force."
    else:
        advice = HELD if active.is_held else next_step(text)
    return Status(
        state=str(config.state_folder),
        model=config.model,
        is_starter=text.validation is None,
        trained_at=text.trained_at,
        features=text.features,
        summary=model_summary(text),
        classics=classics.source,
        validation=text.validation,
        judgement=judgement(text),
        can_roll_back=active.previous is not None,
        rollback_to=_described(Models(state, active.previous)) if active.previous else None,
        is_rolled_back=active.is_held,
        refusal=refusal,
        advice=advice,
    )


def status(config: Config, user: str | None = None) -> Status:
    owner = owner_of(user, config.aliases)
    found = msgspec.structs.replace(model_status(config), personal=Counts() if owner else None)
    if not has_ledger(config):
        return found
    text = Engine(config).models().text.manifest
    with open_ledger(config) as ledger:
        ham, spam = ledger.counts(SITE)
        automatic = Counts(*ledger.counts(SITE, automatic_only=True))
        changed = ledger.count_since(SITE, text.revision)
        pending = max(changed, text.automatic - automatic.ham - automatic.spam)
        is_stale = pending >= _RETRAIN_AFTER or pending > changed
        is_stale &= found.advice == next_step(text)
        return msgspec.structs.replace(
            found,
            ham=ham,
            spam=spam,
            automatic=automatic,
            sampled=ledger.counts(SITE, with_sample=True)[0] - ham,
            personal=Counts(*ledger.counts(owner)) if owner else None,
            pending=pending,
            users=len(ledger.owners().keys() - {SITE}),
            advice="Run `mailfilter train` to absorb the changes." if is_stale else found.advice,
        )


def model_summary(manifest: TextManifest) -> str:
    if manifest.validation is None:
        return "the starter model, built from public mail"
    summary = f"trained on your {manifest.ham:,} wanted messages and {manifest.spam:,} spam"
    if manifest.automatic:
        summary += f", {manifest.automatic:,} of them labelled automatically"
    return summary


def _described(models: Models) -> str:
    if models.has_outdated_text():
        return "an earlier release's model"
    try:
        manifest = models.text.manifest
    except DataError:
        return "a damaged model"
    date = time.strftime(" (%Y-%m-%d %H:%M)", time.localtime(manifest.trained_at))
    return model_summary(manifest) + (date if manifest.validation else "")


def judgement(manifest: TextManifest) -> list[str]:
    """A rate is given only where enough mail backs it."""
    if (test := manifest.validation) is None:
        return ["How well it does on your mail is unknown until you train on some."]
    lines = [
        _rate("flags", test.false_positives, test.ham, "wanted mail"),
        _rate("misses", test.missed, test.spam, "spam"),
    ]
    budget = f"the budget of {100 * test.budget:g}%"
    if _exceeds_budget(test):
        lines.append(f"That is more wanted mail than {budget} allows.")
    elif test.verified:
        lines.append(f"That keeps within {budget}, with 95% confidence.")
    elif test.ham >= _ENOUGH_FOR_A_RATE:
        lines.append(f"It takes more wanted mail than this to confirm {budget}.")
    return lines


def next_step(manifest: TextManifest) -> str:
    if manifest.validation is None:
        return "Run `mailfilter train --maildir ~/Maildir`, or `train --ham PATH --spam PATH`."
    if manifest.set_aside or _exceeds_budget(manifest.validation):
        return (
            "Look through the misfiled mail, which `mailfilter train --force` lists again, "
            "and settle it with `mailfilter learn --spam` or `--ham`."
        )
    for count, words, flag in (
        (manifest.ham, "wanted mail", "ham"),
        (manifest.spam, "spam", "spam"),
    ):
        if count < _ENOUGH_FOR_A_RATE:
            return f"More {words} would help most: add it with `mailfilter train --{flag} PATH`."
    return "Correct mistakes with `mailfilter learn --spam` or `--ham`, and train each night."


def _rate(verb: str, count: int, total: int, what: str) -> str:
    if total < _ENOUGH_FOR_A_RATE:
        needed = f"{total:,} messages, and it takes {_ENOUGH_FOR_A_RATE}"
        return f"There is too little imported {what} to tell how much it {verb}: {needed}."
    low, high = clopper_pearson(count, total)
    measured = f"{count:,} of {total:,} messages that it had not seen"
    return f"It {verb} {low:.1%} to {high:.1%} of {what} like yours ({measured})."


def _exceeds_budget(test: Validation) -> bool:
    return bool(test.ham) and clopper_pearson(test.false_positives, test.ham)[0] > test.budget
