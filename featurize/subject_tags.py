"""Takes another filter's tag, such as [SPAM] or ***SPAM***, off a subject. Time is linear.

Message identities depend on this, so a change would make learned messages unknown.
"""

import re

_VERDICT = (
    r"(?:(?:possible|probable|probably|suspected|likely)[ _-]|norton anti)?(?:spam|junk)"
    r"(?:[ _:-]{0,3}+(?:e-?mail|mail|score|detected|verdacht|high|medium|med|low))?"
)
_OPENING = r"(?:[\[{(]\**+|(?<!\*)\*++)[ !?]{0,4}+"
_SCORE = r"[\d ?!:=./%+#-]*+(?:\([\d./]++\) ?)?"
_CLOSING = r"(?:\**+[\]})]|\*++)"
_TAG = re.compile(rf"{_OPENING}{_VERDICT}{_SCORE}{_CLOSING}:? *|^{_VERDICT}\??: *", re.IGNORECASE)


def untagged(subject: str) -> str:
    lowered = subject.lower()
    return _TAG.sub("", subject).strip() if "spam" in lowered or "junk" in lowered else subject
