"""Each kind of lure: the marks that it must show, and the weight of each mark that it may show.

"a|b" is either mark, and counts once. Weights were set by judgement, and then checked on wanted
mail with `benchmarks.findings`. A mark that speaks for genuine mail has a negative one.
"""

_MASKED = "free mail|false name|replies elsewhere"  # no firm stands behind the sender
_ASKS = "sign in|mailbox|secrets"
_OFFERS = "open a document|parcel fee|prize"
_NEW = "new bank details"  # said outright, or else shown by a bill in a forged reply

# The finding, the marks that it needs, and the weights.
KINDS = (
    (
        "LINK_IN_FILE",
        ("link in a file", "code|file leads elsewhere|file leads on"),
        {"link in a file": 1, "only link": 1, "file leads on": 2, _ASKS: 2, "about access": 1}
        | {"sign-in page|reader hidden": 2, "free host": 2, "made out to the reader": 1}
        | {"site's name": 2, "department": 1, "site in the link": 1, "threat": 1, "pressure": 1}
        | {_OFFERS: 1, "paperwork": -3, "price": -1, "known site": -2},
    ),
    (
        "ACCOUNT_LURE",
        ("link", f"{_ASKS}|{_OFFERS}|threat|reader hidden|sign-in page|department"),
        {"mailbox": 2, "secrets": 2, "sign in|sign-in page": 1, _OFFERS: 1}
        | {"threat": 1, "pressure": 1, "link elsewhere": 1, "made out to the reader": 1}
        | {"reader hidden": 2, "free host": 1, f"{_MASKED}|site's name": 1, "department": 1}
        | {"site in the link": 1, "small fee": 2, "known site": -1, "reply|caution": -2},
    ),
    (
        "CALLBACK_LURE",
        ("charge|renewal", "telephone", "price", "no link", "as a seller|not you"),
        {"telephone": 1, "cancel": 1, "not you": 1, "pressure": 1, "bait": 1, _MASKED: 1}
        | {"account number": -2, "reply|caution": -1},
    ),
    (
        "PAYMENT_LURE",
        (f"{_NEW}|replies elsewhere", f"{_NEW}|false reply", f"{_NEW}|account number|price"),
        {"new bank details": 1, "secrecy": 2, "old account": 1, "unpaid bills": 1, "pressure": 1}
        | {"salary|account number": 1, "free mail|false name": 1, "replies elsewhere": 2}
        | {"false reply": 1, "caution": -2},
    ),
    (
        "PAYMENT_LURE",
        ("gift cards|transfer|odd payment", "send the codes|secrecy", "no link"),
        {"gift cards": 1, "send the codes": 2, "odd payment": 1, "secrecy": 1, "favour": 1}
        | {"pressure": 1, _MASKED: 1},
    ),
    (
        "PAYMENT_LURE",
        ("salary", "new bank details|account number", "no link"),
        {"salary": 2, "new bank details|account number": 1, "pressure": 1, "price|caution": -2},
    ),
    ("PAYMENT_LURE", ("signed as a colleague",), {"signed as a colleague": 4, "reply": -2}),
    ("PAYMENT_LURE", ("odd order",), {"odd order": 2, "pressure": 1, _MASKED: 1}),
    ("PAYMENT_LURE", ("blackmail", "wallet"), {"wallet": 2, "no link": 2, "pressure|threat": 1}),
    ("PAYMENT_LURE", ("windfall",), {"windfall": 2, _MASKED: 2, "found you|secrecy": 1}),
    ("PAYMENT_LURE", ("false bill",), {"false bill": 2, "price": 1, "pressure|threat": 1}),
    (
        "COLD_PITCH",
        ("sales pitch|reply to stop", "offer|promise|reply to stop"),
        {"sales pitch": 2, "reply to stop": 2, "offer": 1, "promise": 1, "found you": 1}
        | {"sales call": 1, "false reply": 1, "reply|paperwork": -1},
    ),
)
