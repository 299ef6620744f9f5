"""NMEA 0183 framing: extraction of sentences and tag blocks from a line, and checksum validation."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import xor
from typing import Any

from pynmeagps import GET, NMEAMessage, NMEAMessageError, NMEATypeError

MAX_LINE_LENGTH = 4096  # a sentence has at most 82 characters; this allows for tag blocks and missing line ends

_MAX_UNIX_TIME_S = 1e11  # a larger time in a tag block is in milliseconds
_SENTENCE_PATTERN = re.compile(
    r"(?P<tags>(?:\\[a-z]:[^\\]*\\)*)"
    r"(?P<start>[$!])(?P<body>[A-Z][A-Z0-9]{2,9},[^$!*\\\x00-\x1f\x7f-\U0010ffff]*)(?:\*(?P<checksum>[0-9A-Fa-f]{2}))?"
)
_TAG_BLOCK_PATTERN = re.compile(r"\\([^\\*]*)\*([0-9A-Fa-f]{2})\\")


@dataclass(frozen=True)
class Sentence:
    """One NMEA sentence that passed checksum validation."""

    text: str
    fields: list[str]  # the first is the address, such as GPRMC
    tags: dict[str, str]  # the parameters of its tag blocks, by code letter
    line_prefix: str  # the text before the line's first sentence, where a logger may write a timestamp
    line_suffix: str  # the text after the line's last sentence

    @property
    def talker(self) -> str:
        """The talker ID, such as GP."""
        return self.fields[0][:2]

    @property
    def sentence_type(self) -> str:
        """The sentence type, such as RMC. For a proprietary sentence it is the whole address, so PGRMC is not RMC."""
        address = self.fields[0]
        return address if address[0] == "P" else address[2:]

    @property
    def tag_time(self) -> float | None:
        """The Unix time in the tag block, in seconds. Some networks write milliseconds, which are converted."""
        text = self.tags.get("c", "")
        if not re.fullmatch(r"[0-9]{9,13}(\.[0-9]+)?", text):
            return None
        unix_time = float(text)
        return unix_time / 1000 if unix_time > _MAX_UNIX_TIME_S else unix_time

    @cached_property
    def values(self) -> dict[str, Any]:
        """The non-empty fields, by pynmeagps's field names. Raises ValueError if a field is malformed."""
        try:
            message = NMEAMessage(self.talker, self.sentence_type, GET, payload=self.fields[1:], checksum="00")
        except (NMEAMessageError, NMEATypeError, OverflowError) as error:
            raise ValueError(str(error)) from None
        return {name: value for name, value in vars(message).items() if value != ""}


def compute_checksum(body: str) -> int:
    """Return the XOR checksum of `body`, the characters between the start delimiter and the asterisk."""
    return reduce(xor, body.encode(), 0)


def find_sentences(line: str, skipped: Counter[str], require_checksum: bool = True) -> list[Sentence]:
    """Return the valid sentences in `line`, and count the invalid ones in `skipped` by cause.

    A line that starts with "#" is a comment. A sentence without a checksum is valid unless `require_checksum` is set.
    """
    if len(line) > MAX_LINE_LENGTH:
        skipped[f"line over {MAX_LINE_LENGTH} characters"] += 1
        return []
    if line.lstrip().startswith("#"):
        return []
    matches = list(_SENTENCE_PATTERN.finditer(line))
    if not matches and line.strip():
        skipped["line without a sentence"] += 1
    sentences = []
    for match in matches:
        body = match["body"]
        checksum = match["checksum"]
        if checksum is None and require_checksum:
            skipped["no checksum (see nmea.require_checksum)"] += 1
        elif checksum is not None and int(checksum, 16) != compute_checksum(body):
            skipped["wrong checksum"] += 1
        else:
            text = line[match.start("start") : match.end()]
            prefix = line[: matches[0].start()]
            suffix = line[matches[-1].end() :]
            sentences.append(Sentence(text, body.rstrip().split(","), _parse_tags(match["tags"]), prefix, suffix))
    return sentences


def _parse_tags(tag_blocks: str) -> dict[str, str]:
    """Return the parameters of the `tag_blocks` whose checksum is valid, by code letter."""
    if not tag_blocks:
        return {}
    valid_bodies = [
        body for body, checksum in _TAG_BLOCK_PATTERN.findall(tag_blocks) if int(checksum, 16) == compute_checksum(body)
    ]
    return {tag[0]: tag[2:] for body in valid_bodies for tag in body.split(",") if tag[1:2] == ":"}
