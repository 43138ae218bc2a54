"""How much one request or one model may take."""

LARGEST_NUMBER = 1e100
"""Squares and weighted sums of such numbers still fit in a double."""

LARGEST_COUNT = 2**53
"""Beyond it, a double cannot hold every whole number."""

TERMS = 2_500
CLASSES = 500
GROUPS = 1_000_000
GROUP_CELLS = 10_000_000
"""Groups times classes, in a Dirichlet model."""

GP_BUDGET = 5_000
GP_CLASSES = 50
GP_HYPERPARAMETERS = 500
TEXT_LENGTH = 4_096
WINDOW_ROWS = 5_000_000
WINDOW_CELLS = 25_000_000
BODY_BYTES = 64 * 2**20
RECORD_BYTES = 2**20
LABEL_LENGTH = 256
REQUEST_CELLS = 30_000_000
PREDICTED_ROWS = 200_000
DRAWN_VALUES = 5_000_000
QUEUED_BYTES = 512 * 2**20
REPORTED_FAULTS = 100
IDLE_SECONDS = 300.0
RECEIPT_SECONDS = 7 * 86_400.0
CANDIDATES = 20_000
BOUNDED_INPUTS = 100
