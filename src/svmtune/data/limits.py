"""Limits on the size of a data file.

Each lies far above real use, and stops a mistake or a damaged file from filling the memory.
"""

MIB = 2**20

MAX_FILE_BYTES = 4096 * MIB  # As stored, and again once unpacked.
MAX_LINE_BYTES = 64 * MIB
MAX_LABEL_CHARACTERS = 200
MAX_FEATURE_INDEX = 100_000_000

MAX_COLUMNS = 1_000_000
MAX_CELLS = 100_000_000
MAX_CLASSES = 1000
MAX_NUMERIC_SPELLINGS = 1000  # A target with more numbers is continuous, and stores none.
MAX_CATEGORIES = 10_000  # In one column, and among text labels.

# A sheet is loaded as a full rectangle, so one far-off cell can ask for gigabytes.
MAX_SHEET_CELLS_PER_FILLED = 100
ALWAYS_LOADED_SHEET_CELLS = 2_000_000

# Real data sets shrink by a factor of tens. Judging an archive by the part read so far refuses a
# runaway one long before it has unpacked to MAX_FILE_BYTES.
MAX_EXPANSION = 500
ALWAYS_UNPACKED_BYTES = 64 * MIB


def max_unpacked_bytes(packed_bytes: int) -> int:
    """The most that so many bytes from the start of an archive may hold."""
    return min(MAX_FILE_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed_bytes))


def max_sheet_cells(filled_cells: int) -> int:
    """The largest rectangle that a sheet with so many values may span."""
    return min(MAX_CELLS, max(ALWAYS_LOADED_SHEET_CELLS, MAX_SHEET_CELLS_PER_FILLED * filled_cells))


def in_mib(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"
