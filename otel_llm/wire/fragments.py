"""Text that arrives in pieces."""

from typing import Any


class Fragments:
    """Collects what a stream adds to the fields of its blocks, and joins each field once, so time stays linear."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, str | int], tuple[Any, list[str]]] = {}

    def add(self, block: Any, field: str | int, text: Any) -> bool:
        """Whether there was any text. The block is an object or a list."""
        if not text or type(text) is not str:
            return False
        if entry := self._fields.get((id(block), field)):
            entry[1].append(text)
        else:
            start = block.get(field) if type(block) is dict else block[field]
            self._fields[id(block), field] = (block, [start, text] if type(start) is str else [text])
        return True

    def join(self) -> None:
        for (_, field), (block, texts) in self._fields.items():
            block[field] = "".join(texts)
