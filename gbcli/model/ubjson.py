"""A reader of Universal Binary JSON, in which XGBoost saves by default. Arrays of one number type become NumPy's."""

from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(kind)
    for marker, kind in {"i": "i1", "U": "u1", "I": ">i2", "l": ">i4", "L": ">i8", "d": ">f4", "D": ">f8"}.items()
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(content: bytes) -> Any:
    """Raises ValueError if it is malformed. Every value takes at least a byte, so no count can make this run long."""
    reader = _Reader(content)
    value = reader.value()
    if reader.position != len(content):
        raise ValueError("there are bytes after its end")
    return value


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self.position = 0

    def _take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self._content):
            raise ValueError("it is cut short")
        return self._content[start : self.position]

    def _skip(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self.position)
        self.position += found
        return found

    def _numbers(self, marker: bytes, count: int) -> np.ndarray:
        if marker not in _NUMBERS:
            raise ValueError(f"unknown type {marker!r} before byte {self.position}")
        return np.frombuffer(self._take(count * _NUMBERS[marker].itemsize), _NUMBERS[marker])

    def _count(self) -> int:
        count = self._numbers(self._take(1), 1).item()
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"invalid length before byte {self.position}")
        return count

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def value(self) -> Any:
        marker = self._take(1)
        if marker == b"{":
            members = {}
            while not self._skip(b"}"):
                key = self._text()
                members[key] = self.value()
            return members
        if marker == b"[":
            return self._array()
        if marker == b"S":
            return self._text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._numbers(marker, 1).item()

    def _array(self) -> Any:
        element = self._take(1) if self._skip(b"$") else None
        if not self._skip(b"#"):
            raise ValueError(f"an array has no length at byte {self.position}")
        count = self._count()
        return self._numbers(element, count) if element else [self.value() for _ in range(count)]
