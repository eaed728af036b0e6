"""Stored weights mean nothing under other features. A change here needs a new feature version."""

import zlib

import numpy as np
import pytest

from mailfilter.featurize import read_message
from mailfilter.featurize.tokens.groups import GROUPS
from mailfilter.featurize.tokens.hashing import hashed_features

LONG = " ".join(
    f"Row {n} of the {'abcdefg'[n % 7] * (n % 5 + 2)} plot's $beans." for n in range(400)
)
MESSAGES = {
    "reply through a list": f"""Return-Path: <Plots-bounces@lists.example.org>
Received: from localhost (localhost [127.0.0.1]) by mx.example.net; 3 Mar 2026
Received: from lists.example.org (lists.example.org [192.0.2.7]) by mx.example.net; 3 Mar 2026
Received: from antispam.example.co.uk ([198.51.100.4]) by lists.example.org; 3 Mar 2026
Received: by desk with SpamAssassin; 3 Mar 2026
Authentication-Results: mx.example.net; spf=pass smtp.mailfrom=example.org; dkim=fail
DKIM-Signature: v=1; d=example.co.uk; s=a
From: "Ada King" <ada.king7@mail.example.co.uk>
To: Ben Ward <ben@example.net>
Cc: {", ".join(f"member{n}@example.org" for n in range(30))}
Reply-To: ada@gmail.com
Date: Tue, 03 Mar 2026 10:00:00 +0000
Message-ID: <20260303.AB12cd@desk.example.co.uk>
In-Reply-To: <1@example.net>
List-Id: <plots.lists.example.org>
Auto-Submitted: no
User-Agent: Mutt/2.2
Thread-Topic: Beans
Subject: [SPAM] Re: [plots] Beans?

Hello ben,
> Are they up?
{LONG} See https://www.example.co.uk/beans
_______________________________________________
Plots mailing list
https://lists.example.org/listinfo/plots
""",
    "html with a file": """From: PRIZES <win@a1-deals.example>
To: ben@example.net
X-Priority: 1
X-Mailer: Blaster 5
X-Originating-IP: [203.0.113.9]
Subject: YOU WON, BEN@EXAMPLE.NET!
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/html; charset=utf-8

<p>Claim <b>1,000</b> now</p><div style="display:none">quiet words</div>
<a href="http://claim.example.com/x?u=ben@example.net">here</a><img src="http://i.example.org/1.gif">
--b
Content-Type: application/pdf; name="Form.PDF"
Content-Transfer-Encoding: base64

AAAA
--b--
""",
    "other scripts": """From: =?utf-8?q?Zo=C3=AB?= <zoe@example.jp>
Subject: =?utf-8?b?44GK55+l44KJ44Gb?=
Content-Type: text/plain; charset=utf-8

本人確認が必要です。Привет, «Ёлка» — café.
""",
}
# A checksum for each group.
PINNED = {
    "reply through a list": "98c5 65da a028 30d3 8124 efb8 2c80 4bfb a83b",
    "html with a file": "e0f1 e350 8518 ccb4 87cb 7704 9fc9 78c3 25fe",
    "other scripts": "9ea8 7563 0000 5a37 ec97 c972 18e5 0000 6fcd",
}


@pytest.mark.parametrize("name", MESSAGES)
def test_features_stay_as_they_were(name):
    assert dict(zip(GROUPS, checksums(MESSAGES[name]), strict=True)) == dict(
        zip(GROUPS, PINNED[name].split(), strict=True)
    )


def checksums(raw):
    features = hashed_features(read_message(raw.encode()))
    groups = np.split(features.buckets.astype("<i4"), features.sizes.cumsum()[:-1])
    return [f"{zlib.crc32(group) >> 16:04x}" for group in groups]
