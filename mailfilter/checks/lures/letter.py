"""What the signs of a lure ask about a message, each worked out at most once."""

from urllib.parse import unquote

from mailfilter.checks.impersonation.brand_table import REDIRECTORS, WITH_TENANTS
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.lures.topics import topics_in
from mailfilter.featurize.lazy import lazy
from mailfilter.featurize.links import Link
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.featurize.sender.domains import registered_domain

_REACH = 2_500  # characters of the body. A longer document is a real one, and says all sorts
_MAX_DOCUMENTS = 5


class Letter:
    def __init__(self, sender: Sender) -> None:
        self.sender, self.message = sender, sender.message
        self.links = [link for link in self.message.links if link.host and link.kind != "image"]
        self.body_links = [link for link in self.links if not link.source]
        self.file_links = [link for link in self.links if link.source]

    @lazy
    def text(self) -> str:
        short = [one.text for one in self.message.documents if 0 < len(one.text) <= _REACH]
        own = self.message.own_text[:_REACH]
        return "\n".join([self.message.subject, own, *short[:_MAX_DOCUMENTS]])

    @lazy
    def _topics(self) -> dict[str, str]:
        return topics_in(self.text)

    def says(self, *topics: str) -> str:
        """Its words on all of these topics, or "". In "a|b", either will do."""
        said = []
        for choices in topics:
            if not (words := next(filter(None, map(self._topics.get, choices.split("|"))), "")):
                return ""
            said.append(f'"{words}"')
        return f"it says {' and '.join(dict.fromkeys(said))}"

    @property
    def new_bank_details(self) -> str:
        """A firm that really changes its bank asks to be rung, which a thief cannot afford."""
        is_careful = self.says("check by telephone") and not self.says("secrecy")
        return "" if is_careful else self.says("new bank details")

    def is_foreign(self, link: Link) -> bool:
        """Whether it leads to neither the sender's domain, the site's nor a known service's."""
        domain = registered_domain(link.host)
        is_known = self.sender.directory.owner(domain) and domain not in WITH_TENANTS
        return not (is_known or domain in REDIRECTORS or domain == self.sender.domain)

    def names_reader(self, link: Link) -> bool:
        """As a false sign-in page needs, to show the reader's address filled in."""
        return (address_in(self.message.field("to")) or "\0") in unquote(link.url)

    @property
    def is_masked(self) -> bool:
        """Whether no firm stands behind it: anyone can have its address, or its name is false."""
        is_diverted = self.replies_elsewhere and not self.sender.is_service
        return self.sender.is_free or is_diverted or self.sender.case.has("NAME_SPOOF")

    @property
    def replies_elsewhere(self) -> bool:
        host = self.sender.reply_host
        return bool(host) and registered_domain(host) != self.sender.domain
