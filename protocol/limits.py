"""Every limit on input, each far above real use. docs/data.md and docs/protocol.md list them for users."""

FILE_BYTES = 4 * 2**30  # of one table, unpacked
CELL_CHARS = 100_000
COLUMNS = 1_000
LIST_LENGTH = 1_000
ID_CHARS = 500
VALUE_CHARS = 1_000  # of a title, a category, a tag and the like
HOURS_CHARS = 2_000

BODY_BYTES = 2**20  # of a request to the registry
LIVE_ITEMS = 5_000  # in one request
LIVE_NAMES = 20  # of one item
EVENTS = 1_000  # in one request
REQUESTS_PER_SECOND = 100  # of one token, or of one address that has none; after a burst of five times as many
SEGMENTS = 32  # of the feed, beside its snapshot

TOKENS_PER_RELATION = 64  # values of one relation, or words, that describe one item to a model
HISTORY = 10_000  # the most recent items that count; older ones are still kept out of the results
EXPLAINED = 256  # the most recent items that a reason can name
