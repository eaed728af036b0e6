"""Settings of the listening front ends."""

from mailfilter.config.section import Section


class ServerSettings(Section):
    """What all the servers share."""


class ProxySettings(Section):
    """The SMTP and LMTP proxy."""
