"""The labels and annotations that are podsweep's public contract."""

MARKED = "podsweep.io/marked"
RULE = "podsweep.io/rule"
SINCE = "podsweep.io/since"
DELETE_AFTER = "podsweep.io/delete-after"
LAPSED = "podsweep.io/lapsed"
MARK_ANNOTATIONS = (RULE, SINCE, DELETE_AFTER, LAPSED)

KEEP = "podsweep.io/keep"
TTL = "podsweep.io/ttl"
PAUSED = "podsweep.io/paused"
MIN_AVAILABLE = "podsweep.io/min-available"
GANG = "podsweep.io/gang"  # on a gang's record, beside MARKED
STATE = "podsweep.io/state"  # on the state record, beside MARKED

DEFAULT_NAME = "podsweep"
