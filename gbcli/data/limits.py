"""Sizes past which input is refused, well above real use. docs/data-formats.md states them."""

MAX_LINE_BYTES = 64 << 20  # also bounds a quoted cell that runs over several lines
MAX_COLUMNS = 1_000_000
MAX_CLASSES = 10_000
MAX_CATEGORIES = 1_000_000  # in one column; a code is then exact in float32
MAX_INDEX = 2**32 - 1  # of a LibSVM feature
