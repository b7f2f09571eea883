"""The stated limits. Sizes are UTF-8 bytes."""

KIB = 1024
MIB = 1024 * KIB

NAME_BYTES = KIB  # a scope, an id, a tag or a skill's name
FACT_BYTES = 16 * KIB  # also a description, an example or a title
METADATA_BYTES = 16 * KIB
EXAMPLES_BYTES = 64 * KIB  # A skill is embedded in one piece, while other memories wait.
FACT_EXAMPLES_BYTES = 16 * KIB
BODY_BYTES = MIB
DOCUMENT_BYTES = 16 * MIB
MESSAGE_BYTES = 256 * KIB
HISTORY_BYTES = 4 * MIB
BATCH_BYTES = 64 * MIB

BATCH = 10_000
PAGE = 1_000
HISTORY = 1_000
EXAMPLES = 256
FACT_EXAMPLES = 16
REPLACES = 256  # for one fact; one call may name BATCH in all
ALSO = 15
EXCLUDED = 1_000
FACTS = 100  # the highest `limit` of a turn
TAGS = 64
METADATA_DEPTH = 64
PINNED = 256
PASSAGES = 50
DEADLINE_SECONDS = 600
