"""Every chosen constant of the text model and of corrections. docs/accuracy.md explains them.

A margin is the support vector machine's unit: it puts wanted mail at -1 and spam at +1.
"""

# Fitting
COST, PASSED_COST = 2.0, 0.2  # the most weight that one message can get
SITE_SPAM_WEIGHT = 3_000  # the most for all of a site's spam, or it would drown the public mail
RARITY_DOUBT = 10  # added to each feature's count, so that 0 and 1 sightings are about as rare
COMMON_FROM = 5  # public messages
MAX_FORM = 0.25  # the most that a message's make-up adds to its margin; the rest is wording
MIN_OF_EACH_CLASS = 5  # before header fields are learned, or the site's servers would be a class

# The threshold
HARD_MAIL_BUDGETS = 5  # how many times the budget the hardest public mail may take

# Labels that look wrong
SURE_MARGIN = 0.45  # either way
MISFILED_PER_SURE = 3  # the model is that sure of only about a third of new spam
REGULAR_FROM = 3  # wanted messages from one sender

# From margins to points and probabilities
POINTS_PER_MARGIN = 6.0
MAX_VOTE_POINTS = 0.2  # either way; the threshold leaves room for them
STARTER_EVIDENCE = 50  # the starter's curve of probabilities counts as so many messages

# Corrections
NEAR_COPY = 0.7  # the share of their text that two messages have in common
SENDER_POINTS = 1.5  # for each correction of a sender's mail
SENDER_MEMORY = 5  # the latest corrections that count
LEARNED_SPAM_SCORE, LEARNED_HAM_SCORE = 6.0, 2.0
