"""Makes text from a message safe to write into a header, a log or a terminal."""


def one_line(text: str, limit: int = 200) -> str:
    """At most `limit` printable characters: no line break, escape or direction override."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    return "".join(character if character.isprintable() else " " for character in text)
