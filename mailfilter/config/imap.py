"""Settings of the IMAP front end."""

from mailfilter.config.section import Section


class ImapSettings(Section, frozen=True):
    """One account."""
