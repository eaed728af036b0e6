"""What the models in use have learned, what to expect of them, and what to do next."""

import msgspec

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.featurize.tokens.hashing import FEATURE_VERSION
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.scoring.text.model import TextManifest, Validation
from mailfilter.state.folder import MANIFEST, SITE, ClassicsManifest, owner_of, read_stored
from mailfilter.training.safeguards import is_rolled_back

_RETRAIN_AFTER = 50  # changes to the ledger
_LITTLE_MAIL = 200


class Counts(msgspec.Struct, frozen=True):
    ham: int = 0
    spam: int = 0


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """`status --json` prints this. docs/learning.md describes each field."""

    ham: int = 0
    spam: int = 0
    automatic: Counts = Counts()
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
    can_roll_back: bool
    is_rolled_back: bool = False
    advice: str


def model_status(config: Config) -> Status:
    """All that can be said without the ledger, which may be out of reach."""
    engine = Engine(config)
    engine.load()
    selection, text = engine.models().selection, engine.models().text.manifest
    classics = read_stored(engine.state.classics_folder(selection) / MANIFEST, ClassicsManifest)
    return Status(
        state=str(config.state_folder),
        model=config.model,
        is_starter=selection.text is None,
        trained_at=text.trained_at,
        features=text.features,
        summary=model_summary(text),
        classics=classics.source,
        validation=text.validation,
        can_roll_back=engine.state.active().previous is not None,
        advice=_advice(text, False, held=False),
    )


def status(config: Config, user: str | None = None) -> Status:
    owner, engine = owner_of(user, config.aliases), Engine(config)
    found = msgspec.structs.replace(model_status(config), personal=Counts() if owner else None)
    if not has_ledger(config):
        return found
    text = engine.models().text.manifest
    with open_ledger(config) as ledger:
        ham, spam = ledger.counts(SITE)
        automatic = Counts(*ledger.counts(SITE, automatic_only=True))
        changed = ledger.count_since(SITE, text.revision)
        pending = max(changed, text.automatic - automatic.ham - automatic.spam)
        held = is_rolled_back(engine.state, engine.state.active(), ledger)
        return msgspec.structs.replace(
            found,
            ham=ham,
            spam=spam,
            automatic=automatic,
            personal=Counts(*ledger.counts(owner)) if owner else None,
            pending=pending,
            users=len(ledger.owners().keys() - {SITE}),
            is_rolled_back=held,
            advice=_advice(text, pending >= _RETRAIN_AFTER or pending > changed, held=held),
        )


def model_summary(manifest: TextManifest) -> str:
    if manifest.validation is None:
        return "the starter model, built from public mail"
    summary = f"trained on your {manifest.ham:,} ham and {manifest.spam:,} spam"
    if manifest.automatic:
        summary += f", {manifest.automatic:,} of them labelled automatically"
    return summary + (f" (and {manifest.pooled:,} from users)" if manifest.pooled else "")


def _advice(text: TextManifest, is_stale: bool, *, held: bool) -> str:
    if held:
        return "the rollback holds until you correct the mail behind it, or run `train --force`."
    if text.validation is None:
        return "run `mailfilter train --maildir ~/Maildir`, or `train --ham PATH --spam PATH`."
    if text.features < FEATURE_VERSION:
        return "run `mailfilter train` to move to this release's model."
    if is_stale:
        return "run `mailfilter train` to absorb the recent changes."
    if min(text.ham, text.spam) < _LITTLE_MAIL:
        scarce = "spam" if text.spam <= text.ham else "ham"
        return f"more {scarce} would help most; add it with `mailfilter train --{scarce} PATH`."
    return "correct mistakes with `mailfilter learn --spam` or `--ham`, and retrain now and then."
