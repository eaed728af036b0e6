"""Bytes to what a reader sees, and from there to features."""

from mailfilter.featurize.message import Message, read_message

__all__ = ["Message", "read_message"]
