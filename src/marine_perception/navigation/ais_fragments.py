"""Reassembly of AIS messages that span several VDM or VDO sentences."""

import re
from collections import Counter

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence

from marine_perception.navigation.sentences import Sentence

MAX_PENDING_MESSAGES = 256
FRAGMENT_TIMEOUT_S = 5.0  # a receiver outputs the fragments of a message consecutively

_PAYLOAD_INDEX = 5  # in Sentence.fields
_FILL_BITS_INDEX = 6
_SIX_BIT_PAYLOAD = re.compile(r"[0-W`-w]+")


class FragmentAssembler:
    """Joins fragments that have the same address, channel, sequence number, fragment count and tag block group."""

    def __init__(self, skipped: Counter[str]) -> None:
        """Count incomplete messages in `skipped`."""
        self._skipped = skipped
        # The stamp of the first fragment, and the fragments so far. The oldest entry is first.
        self._pending_messages: dict[tuple[object, ...], tuple[float, list[AISSentence]]] = {}

    def add_fragment(self, sentence: Sentence, stamp: float) -> tuple[float, AISSentence] | None:
        """Return the stamp of the first fragment and the assembled message if `sentence` completes one, else None.

        Raises ValueError if `sentence` is malformed.
        """
        fragment = parse_fragment(sentence)
        if fragment.frag_cnt == 1:
            return stamp, fragment
        group_id = sentence.tags.get("g", "").rpartition("-")[2]
        key = (sentence.fields[0], fragment.channel, fragment.seq_id, fragment.frag_cnt, group_id)
        first_stamp, fragments = self._pending_messages.pop(key, (stamp, []))
        is_timed_out = not group_id and abs(stamp - first_stamp) > FRAGMENT_TIMEOUT_S
        if fragments and (is_timed_out or fragment.frag_num != len(fragments) + 1):
            self._count_incomplete_message()
            first_stamp = stamp
            fragments = []
        if fragment.frag_num != len(fragments) + 1:
            self._count_incomplete_message()
            return None
        fragments.append(fragment)
        if len(fragments) == fragment.frag_cnt:
            return first_stamp, AISSentence.assemble_from_iterable(fragments)
        self._pending_messages[key] = first_stamp, fragments
        if len(self._pending_messages) > MAX_PENDING_MESSAGES:
            oldest_key = next(iter(self._pending_messages))
            del self._pending_messages[oldest_key]
            self._count_incomplete_message()
        return None

    def _count_incomplete_message(self) -> None:
        self._skipped["AIS message with a fragment missing"] += 1


def parse_fragment(sentence: Sentence) -> AISSentence:
    """Convert a VDM or VDO `sentence` to pyais's type. Raises ValueError if it is malformed."""
    if len(sentence.fields) <= _FILL_BITS_INDEX or not _SIX_BIT_PAYLOAD.fullmatch(sentence.fields[_PAYLOAD_INDEX]):
        raise ValueError(f"{sentence.text!r} has no valid six-bit payload")
    # Drop the fields that some multiplexers append, because pyais reads the fill bits from the last field.
    fields = [*sentence.fields[:_FILL_BITS_INDEX], f"{sentence.fields[_FILL_BITS_INDEX] or 0}*00"]
    try:
        return AISSentence(("!" + ",".join(fields)).encode())
    except AISBaseException as error:
        raise ValueError(str(error)) from None
