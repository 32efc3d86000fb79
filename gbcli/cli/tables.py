"""Tables on standard output: aligned on a terminal, and separated by tabs anywhere else."""

import shutil
import sys
from collections.abc import Iterator, Sequence

_LONGEST_BAR = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"


def table_lines(rows: Sequence[Sequence[str]], shares: Sequence[float] = ()) -> Iterator[str]:
    """`rows` begin with the headings. A terminal also shows `shares`, from 0 to 1, as bars in the room that is left.

    No cell is cut short, so a narrow terminal wraps the lines.
    """
    if not sys.stdout.isatty():
        yield from ("\t".join(row) + "\n" for row in rows)
        return
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    room = min(_LONGEST_BAR, shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths))
    for at, row in enumerate(rows):
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]
        whole, part = divmod(round(8 * max(0, room) * shares[at - 1]) if at and shares else 0, 8)
        yield "  ".join([*cells, "█" * whole + _EIGHTHS[part]]).rstrip() + "\n"
