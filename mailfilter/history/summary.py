"""Says in plain words what became of a message, why, and what would change that.

The sentences are meant to be sent on to the user who asked, so the advice must be true.
Clues are too slow to find at each scan, so they wait until someone asks.
"""

from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_borrowed
from mailfilter.checks.models import text_parts
from mailfilter.checks.points import GRADES, OF_MODEL, describe
from mailfilter.engine import Engine
from mailfilter.history.records import Kept, Record, family_of
from mailfilter.policy import decide
from mailfilter.scoring.clues.breakdown import SHOWN_CLUES, Breakdown, summarise
from mailfilter.verdict import Finding

# By action. Mail with any other action was passed on, with our verdict in its header.
FATES = {
    "reject": "rejected as spam",
    "junk": "moved to Junk",
    "quarantine": "held in quarantine",
    "defer": "deferred",
    "bounce": "bounced",
    "pass": "sent on",
}

_PASSED_ON = {
    "ham": "delivered as wanted mail",
    "unsure": "delivered as doubtful mail",
    "spam": "tagged as spam",
    "unscanned": "delivered unscanned",
}
_NOT_TAKEN = {
    "defer": "It was deferred, and the sender's server should try again.",
    "bounce": "The next server refused it, so nobody received it.",
}
# These decide alone, so no correction has any effect.
_RULINGS = {
    "GTUBE": "Only taking that string out would change this.",
    "RELEASED": "Released mail is never filtered again.",
    "DIGEST": "Our own summaries are never filtered.",
    "BLOCKED": "Marking it as wanted changes nothing: the sender must come off the block list",
    "ALLOWED": "Marking it as spam changes nothing: the sender must come off the allow list",
}
_ASPECTS = {"Sender": "sender's details"}
# These say little, or would become live links in a reply.
_UNTOLD = ("the ", "From:", "Received:", "link to ", "Message-ID", "Reply-To:", "To:")
_PROOF = "the sender must prove its address with SPF or DKIM"
_OF_ADDRESS = ("DMARC_", "SPF_", "DKIM_", "ARC_", "OWN_DOMAIN_SPOOF")
_REMEDIES = {
    **dict.fromkeys(("DMARC_FAIL", "SPF_FAIL", "OWN_DOMAIN_SPOOF"), _PROOF),
    "DANGEROUS_ATTACHMENT": "the sender should leave that file out",
}
_REASONS, _QUOTED, _SHORT_QUOTE = 3, 2, 6
_NOTABLE_POINTS, _NOTABLE_SHARE = 1.0, 0.3  # the share is of the strongest


def word_for(label: str) -> str:
    return "wanted" if label == "ham" else label


def clues_of(kept: Kept, engine: Engine) -> Breakdown | None:
    """As the text model in use now reads the extract; after a `train` they may have shifted.

    There are none if it had no say, as for a blocked sender.
    """
    had_say = any(family_of(finding.name) == "TEXT_nn" for finding in kept.record.findings)
    if not (had_say and (extract := kept.extract())):
        return None
    base, points = text_parts(engine.models().text, extract.message)
    return summarise(base + sum(points.values()), base, points)


def clues_of_models(case: Case, count: int = SHOWN_CLUES) -> tuple[list[str], Breakdown]:
    """The findings that split into clues, by name, and those clues."""
    base, points = case.all_points()
    split = [finding for finding in case.findings if (finding.detail or finding.name) not in points]
    for finding in case.findings:
        points.pop(finding.detail or finding.name, None)
    total = sum(finding.points for finding in split)
    return [finding.name for finding in split], summarise(total, base, points, count)


def fate_of(record: Record) -> str:
    """It follows "was"."""
    if record.action in FATES:
        return FATES[record.action]
    if record.front_end == "imap":
        return "left where it was"
    if record.action == "report" and record.verdict != "unscanned":
        return f"reported to the mail server as {word_for(record.verdict)}"
    return _PASSED_ON[record.verdict]


def summary_of(record: Record, clues: Breakdown | None = None, verb: str = "was") -> str:
    if record.verdict == "unscanned":
        return f"This message could not be scanned ({record.cause}), and was {fate_of(record)}."
    fate, leaning = fate_of(record), -1 if record.verdict == "ham" else 1
    judged = f"judged {word_for(record.verdict)}"
    if record.action in _NOT_TAKEN:
        fate = judged
    elif fate in ("sent on", "left where it was"):
        fate = f"{judged} and {fate}"
    causes = _causes(record, leaning)
    reasons = [_reason(finding, leaning, clues) for finding in causes]
    otherwise = "little in it resembles spam" if leaning < 0 else "several small signs add up"
    because = _listed(reasons, ", and ") or otherwise
    advice = _NOT_TAKEN.get(record.action) or _advice(record, causes)
    if record.refusals and record.action not in _NOT_TAKEN:
        missing = _listed([one.recipient for one in record.refusals], " and ")
        advice = f"This copy did not reach {missing}, as the next server did not take it. {advice}"
    return f"This message {verb} {fate} because {because}. {advice}".strip()


def summary_of_case(case: Case, clues: Breakdown) -> str:
    """For a message that is only being tried."""
    verdict = case.verdict
    action = decide(verdict, case.config.actions, outgoing=case.is_outgoing)
    fate = "quarantine" if action.holds else action.name
    record = Record(0, verdict.verdict, fate, findings=verdict.findings, outgoing=case.is_outgoing)
    return summary_of(record, clues, "would be")


def _causes(record: Record, leaning: int) -> list[Finding]:
    """The strongest findings on the verdict's side. Of the models, one speaks for all."""
    if learned := [finding for finding in record.findings if finding.name == "LEARNED"]:
        return learned  # it holds the message on its side, whatever else was found
    ranked = sorted(record.findings, key=lambda finding: -leaning * finding.points)
    strongest = leaning * ranked[0].points if ranked else 0
    least = max(_NOTABLE_POINTS, _NOTABLE_SHARE * strongest)
    causes = [finding for finding in ranked if leaning * finding.points >= least]
    models = [finding for finding in causes if OF_MODEL.fullmatch(finding.name)]
    unsaid = models if leaning < 0 else models[1:]
    return [finding for finding in causes if finding not in unsaid][:_REASONS]


def _reason(finding: Finding, leaning: int, clues: Breakdown | None) -> str:
    if OF_MODEL.fullmatch(finding.name):
        return _likeness(clues)
    if not (said := describe(finding.name)):
        return f"the site's own check {finding.name} matched it"
    said = said.replace("spam or as wanted", "spam" if leaning > 0 else "wanted")
    return said[0].lower() + said[1:]


def _likeness(clues: Breakdown | None) -> str:
    groups = [group for group in clues.groups if group.points > 0] if clues else []
    aspects = []
    for group in groups[:2]:
        told = [c.text for c in group.clues if c.points > 0 and not c.text.startswith(_UNTOLD)]
        told.sort(key=lambda clue: len(clue) <= _SHORT_QUOTE)  # "your" would convince nobody
        examples = f" ({', '.join(told[:_QUOTED])})" if told else ""
        if group.points >= _NOTABLE_SHARE * groups[0].points:
            aspects.append(f"its {_ASPECTS.get(group.heading, group.heading.lower())}{examples}")
    return f"it resembles spam in {_listed(aspects, ' and ')}" if aspects else "it resembles spam"


def _advice(record: Record, causes: list[Finding]) -> str:
    if record.outgoing:
        return ""
    if record.action == "quarantine":
        return "If it is wanted, it can be released."
    names = [finding.name for finding in causes]
    again = ", and then send it again." if record.action == "reject" else "."
    if ruling := next((_RULINGS[name] for name in names if name in _RULINGS), None):
        return ruling if ruling.endswith(".") else ruling + again
    if "LEARNED" in names:
        return "That holds until the correction is changed or undone."
    if record.verdict == "ham":
        if record.correction == "spam":
            return "It has since been marked as spam, which counts against later mail like it."
        return "If it is spam, marking it so counts against later mail like it."
    facts = [one for one in causes if not (OF_MODEL.fullmatch(one.name) or "LEARNED" in one.name)]
    if sum(finding.points for finding in facts) >= GRADES["strong"]:
        remedy = next((_REMEDIES[name] for name in names if name in _REMEDIES), _allowing(record))
        return f"If it is genuine, marking it as wanted may not be enough: {remedy}{again}"
    if record.correction == "ham":
        retry = "; ask the sender to send it again" if record.action == "reject" else ""
        return f"It has since been marked as wanted, which helps later mail like it{retry}."
    if record.action == "reject":
        return "If it is wanted, mark it so, and ask the sender to send it again."
    return "If it is wanted, marking it so helps later mail like it."


def _allowing(record: Record) -> str:
    """The allow list admits only one From address, and none that may be forged."""
    if any(finding.name == "SECOND_SENDER" for finding in record.findings):
        return "the sender must give only one address in From"
    if is_borrowed([one for one in record.findings if one.name.startswith(_OF_ADDRESS)]):
        return f"{_PROOF}, and be put on the allow list"
    return "the sender should be put on the allow list"


def _listed(items: list[str], last_joint: str) -> str:
    return last_joint.join(filter(None, (", ".join(items[:-1]), *items[-1:])))
