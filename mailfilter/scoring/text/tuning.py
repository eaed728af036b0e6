"""Every constant of the models that was tuned, with what it was measured on.

All were compared inside the corpora's train/ parts and stream06's uncounted first day.
`benchmarks.validation` repeats the folds and the earlier-later splits, but not the padding, the
streams, the flipped labels or the vote.
A margin is the support vector machine's unit: ham lies at -1 and spam at +1.
"""

from typing import NamedTuple

POINTS_PER_MARGIN = 6.0
FLOOR_DEPTH = 5.0  # the most, in points, that the text model goes below its threshold

# The mix: the starter's folds, and a site's random folds and earlier mail against later.
MACHINES_SHARE = 2 / 3
BAYES_REACH = 0.5  # in margins, either way
TELLING_RATIO = 1.5  # a smaller log-ratio counts for nothing
BAYES_DOUBT = 5  # log-ratios that a group must add up to for half its say


class Source(NamedTuple):
    ham_cost: float
    ham_margin: float
    spam_cost: float = 0.0
    spam_weight: float = 0.0  # in Naive Bayes


# The starter: folds that each leave out whole lists, senders' kinds or periods, and mail of other
# corpora, all at the threshold that catches three quarters of recent's spam.
STARTER_SOURCES = {
    "recent": Source(4.0, 1.6, 4.0, 1.0),
    "modern": Source(16.0, 2.2, 4.0, 0.3),  # wanted bulk mail is scarce, so it is kept further off
    "newsletters": Source(12.0, 2.2),
    "wanted": Source(8.0, 1.35),
    "spamassassin": Source(2.0, 1.35, 0.8, 0.1),
    "invented": Source(4.0, 0.6),  # made-up mail need only be on the right side
    "unthreaded": Source(2.0, 0.4),
}
STARTER_THRESHOLD = 0.5  # about the highest that catches 75% on lists that were left out
VOTE_WEIGHT, MAX_VOTE = 0.05, 4.0  # points for each unit of log-odds, and the most such units

# Padding: caught spam with 3,200 characters of the same corpus's ham before or after it.
PASSAGE_WEIGHT = 2.0  # a passage's 4-grams stand in for all the 4-grams and words
PASSAGE_HANDICAP = 0.15  # in margins: any long text has some passage that leans to spam
MAX_PASSAGE = 0.25  # and one passage may undo padding, but not make a wanted letter spam
# All but the text must lean this far to spam, in margins; each margin short costs a passage two.
# A trained model knows headers too, so it can ask for more. At 0.5, padded scams got through.
STARTER_SUPPORT, TRAINED_SUPPORT, PER_MISSING_SUPPORT = 0.3, 0.4, 2.0

# A site's fit: random folds, and earlier mail against later.
COST = 2.0
MIN_OWN_MESSAGES = 5  # of each class, before headers count: else the site's server is a class
COMMONPLACE = 0.05  # of the messages of two corpora: such a header feature is never fitted
OWN_FULL_FROM = 100  # messages in the smaller class
SURE_MARGIN = 1.0  # from here, the machine that knows the public mail flags a message by itself
USER_INFLUENCE = 0.3  # the most that all of one user's labels move the site's margin
FORGERY_SHARE = 0.05  # of the cost, for spam that borrowed a name: its words are borrowed too

# Doubting labels: the same folds, with 3% of the labels flipped.
MISFILED_MARGIN = 0.6
MIN_TO_DOUBT = 20  # of each class

# Probabilities and the threshold, in margins: the same splits. They hold too little ham to measure
# 0.1% with, so the limits on a rise, and its step for a complaint, were set by judgement.
USUAL_SLOPE, USUAL_EVEN = 5.5, 0.0  # log-odds for each margin, and where they are 0
TRAINED_THRESHOLD = 0.4  # the usual one, once a site's own parts count in full
LOWEST_THRESHOLD = 0.1  # about 0 is mail of which the model knows nothing
PER_TENFOLD_BUDGET = 0.25
TAIL_SHARES = 0.2, 0.05  # of the ham: the two quantiles from which its tail is drawn
SPAM_SPARED = 0.12  # the most held-out spam that a rise may give up
MAX_BLIND_RISE = 0.1  # with too little spam to tell
MAX_CAUTION, CAUTION_FADES_FROM = 0.2, 200  # a rise while imported ham is scarce
# It falls by as much as the tail ends below CALM_TAIL; by half of that with HALF_FALL_AT ham.
CALM_TAIL, HALF_FALL_AT = -0.2, 1_000
RISE_PER_COMPLAINT = 0.04
OLDEST_WEIGHT = 0.4  # of the newest message's
FAR_LESS = 0.75  # of the spam that the model in use catches

# Automatic labels, in points: where ham, spam and padded spam lay on the same splits.
SURE_SPAM_SCORE, SURE_HAM_SCORE = 6.0, 0.85
SURE_HAM_LEAD = 4.0  # without the text: about 1% of padded spam, at most, lay lower
AUTOMATIC_SHARE = 0.25  # of the cost

# Corrections, in points: streams that learn each mistake, and copies with a tenth of words changed.
LEARNED_SPAM_SCORE, LEARNED_HAM_SCORE = 6.0, 2.0
SPAM_LEAD, HAM_LEAD = 1.5, 4.0  # how far from the threshold a corrected message should land
SENDER_LEAD = 3.0
SENDER_STEP = 0.4  # of the way; so one correction seldom decides a sender's next letter
OVERSHOOT = 1.25  # a near copy shares only most of the words
# Any message shares a few words with some corrected spam. So much counts for nothing, or each
# correction would push wanted mail towards the threshold.
CHANCE_POINTS = 2.0
LEAST_RARITY = 0.1  # commoner features would barely move, and would double an overlay's size
NEAR_COPY = 0.7  # of a message's rare features
ENOUGH_HAM = 50  # with less, a word that is rare to the model may be common in wanted mail
BORROWED_POINTS = 2.5  # from here, a finding of impersonation is more than a hint
