"""Each kind of lure: the marks that it must show, and the weight of each mark that it may show.

"a|b" is either mark, and counts once. Weights were set by judgement, and then checked on wanted
mail with `benchmarks.findings`. A mark that speaks for genuine mail has a negative one.
"""

_MASKED = "free mail|false name|replies elsewhere"  # no firm stands behind the sender

# The finding, the marks that it needs, and the weights.
KINDS = (
    (
        "LINK_IN_FILE",
        ("link in a file", "code|file leads elsewhere|file leads on"),
        {"link in a file": 1, "only link": 1, "file leads on": 2, "sign in|mailbox|secrets": 2}
        | {"sign-in page|reader hidden": 2, "free host": 1, "about access": 1, "threat": 1}
        | {"pressure": 1, "made out to the reader": 1}
        | {"open a document|parcel fee|prize": 1, "paperwork": -4, "price": -1},
    ),
    (
        "ACCOUNT_LURE",
        ("link", "mailbox|secrets|sign in|threat|open a document"),
        {"mailbox": 2, "secrets": 2, "sign in": 1, "open a document": 1}
        | {"threat": 1, "pressure": 1, "link elsewhere": 1, "made out to the reader": 1}
        | {"reader hidden": 2, "free host": 1, _MASKED: 1, "reply|caution": -2},
    ),
    (
        "ACCOUNT_LURE",
        ("link", "parcel fee|prize"),
        {"parcel fee|prize": 1, "small fee": 2, "secrets|sign in": 2, "threat": 1, "pressure": 1}
        | {"link elsewhere": 1, _MASKED: 1, "reply|caution": -2},
    ),
    (
        "CALLBACK_LURE",
        ("charge|renewal", "telephone", "price", "no link", "as a seller|not you"),
        {"telephone": 1, "cancel": 1, "not you": 1, "pressure": 1, _MASKED: 2, "reply|caution": -1},
    ),
    (
        "PAYMENT_LURE",
        ("new bank details",),
        {"new bank details": 1, "secrecy": 2, "old account": 1, "unpaid bills": 1, "pressure": 1}
        | {"salary": 1, "free mail|false name": 1, "replies elsewhere": 2, "caution": -2},
    ),
    (
        "PAYMENT_LURE",
        ("gift cards|transfer|odd payment", "send the codes|secrecy", "no link"),
        {"gift cards": 1, "send the codes": 2, "odd payment": 1, "secrecy": 1, "favour": 1}
        | {"pressure": 1, _MASKED: 1},
    ),
    ("PAYMENT_LURE", ("odd order",), {"odd order": 2, "pressure": 1, _MASKED: 1}),
    ("PAYMENT_LURE", ("blackmail",), {"wallet|odd payment": 3, "pressure|threat": 1}),
    ("PAYMENT_LURE", ("windfall",), {"windfall": 2, _MASKED: 2, "found you|secrecy": 1}),
    ("PAYMENT_LURE", ("false bill",), {"false bill": 2, "price": 1, "pressure|threat": 1}),
    (
        "COLD_PITCH",
        ("sales pitch|reply to stop", "offer|promise|reply to stop"),
        {"sales pitch": 2, "reply to stop": 2, "offer": 1, "promise": 1, "found you": 1}
        | {"sales call": 1, "reply|paperwork": -1},
    ),
)
