"""What the impersonation checks ask about a message's sender, each worked out at most once.

List and robot fields are the sender's own word. They only ever lower the grade of a sign.
"""

import re

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation.directory import MAX_NAME, directory_of, words_of
from mailfilter.featurize.lazy import lazy, lazy_pattern
from mailfilter.featurize.links import Link
from mailfilter.featurize.sender.addresses import address_in, domain_of, without_tag
from mailfilter.featurize.sender.domains import is_free_mail, registered_domain
from mailfilter.featurize.sender.lookalikes import skeleton

_BULK_FIELDS = ("list-unsubscribe", "list-id", "feedback-id")
ROBOT = lazy_pattern(r"no.?reply|not.?reply|notif|mailer|bounce|invit|calendar")
_ON_BEHALF = r"(?i)\b(?:via|through|from|in|on|at)\b|[(\[|]"

Sign = tuple[str, str]  # its name in points.SIGNS, and a detail


class Sender:
    def __init__(self, case: Case) -> None:
        self.case, self.message, origin = case, case.message, case.message.origin
        self.directory = directory_of(case.config.site)
        self.address, self.name = origin.address, origin.name
        self.host, self.domain = origin.domain, origin.organisation
        self.mailbox = self.address.partition("@")[0]
        self.is_alone = len(origin.addresses) <= 1
        self.owner = self.directory.owner(self.domain)
        self.is_free = is_free_mail(self.domain)
        self.field = self.message.field
        self.failed = case.authentication.failed
        # From is proven, at a domain where not just anyone can have an address.
        self.passed = (case.authentication.passed or case.is_outgoing) and not self.is_free
        self.is_bulk = any(map(self.field, _BULK_FIELDS))
        self.reply_to = address_in(self.field("reply-to"))
        self.reply_host = domain_of(self.reply_to)

    @lazy
    def is_known(self) -> bool:
        """Whether the site writes to this address or keeps its mail, and it is not forged."""
        if self.failed or not self.is_alone or self.case.standing is False:
            return False
        if self.case.authentication.passed:
            return bool(self.case.standing) or self.case.acquaintance.knows(self.address)
        # Anyone can write an unproven address, but does not get its answers.
        return self.reply_to in ("", self.address) and self.case.acquaintance.knows(self.address)

    @lazy
    def links(self) -> list[Link]:
        """Those that a reader can follow."""
        return [link for link in self.message.links if link.host and link.kind != "image"]

    @lazy
    def link_hosts(self) -> list[str]:
        return list(dict.fromkeys([link.host for link in self.links]))

    @lazy
    def bounce_host(self) -> str:
        """The domain of the envelope's sender, or "" if nobody said."""
        checked = (one.domain for one in self.case.authentication.results if one.method == "spf")
        address = self.case.envelope.mail_from or next(checked, "")
        return domain_of(address)

    @lazy
    def is_list_post(self) -> bool:
        """Whether it bears the marks of a discussion list, and was addressed to that list."""
        marks = f"{self.field('list-id')[:2_000]} {self.field('list-post')[:2_000]}".lower()
        if not marks.strip():
            return False
        # A list takes the bounces of its posts for itself.
        is_authors = registered_domain(self.bounce_host) == self.domain
        if is_authors and (self.is_free or self.domain not in marks):
            return False
        listed = f"{self.field('to')[:2_000]} {self.field('cc')[:2_000]}"
        owns = self.case.config.site.owns
        return not all(map(owns, re.findall(r"@([\w.-]+)", listed)))

    @lazy
    def is_service(self) -> bool:
        """Whether it looks like a list or a service that sends in other people's names."""
        if self.is_free or self.failed or not self.is_alone:
            return False
        return bool(self.owner or self.is_list_post or self.is_automatic or self.names_itself())

    @property
    def is_automatic(self) -> bool:
        is_marked = self.is_bulk or self.field("auto-submitted").lower().startswith("auto")
        return is_marked or ROBOT.search(self.mailbox) is not None

    def leads_outside(self) -> bool:
        """Whether a password that the reader gave could reach anyone but the site."""
        hosts = self.link_hosts or [self.reply_host or self.host]
        is_within = all(map(self.case.config.site.owns, hosts))
        return bool(self.message.attachments) or not is_within

    def replies_go_elsewhere(self, *expected: str) -> bool:
        """Whether Reply-To is a free mailbox other than From and the `expected` ones."""
        allowed = (without_tag(self.address), *expected)
        return is_free_mail(self.reply_host) and without_tag(self.reply_to) not in allowed

    def names_itself(self) -> bool:
        """As in "Ada (via Boards)" from boards.example."""
        service = words_of(" ".join(re.split(_ON_BEHALF, self.name[:MAX_NAME])[1:]))
        label = skeleton(self.domain.partition(".")[0])
        return any("".join(service).startswith(label) or word == label for word in service)
