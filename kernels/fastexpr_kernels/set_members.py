"""Turns the members of many sets, given as text, into a sparse table."""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fastexpr_kernels.jit import Ints, inline, kernel
from fastexpr_kernels.simd import trailing_zeros

Bytes: TypeAlias = NDArray[np.uint8]
Codes: TypeAlias = NDArray[np.int32]

#: Zero bytes that must follow the last word, because words are read eight bytes at a time.
PADDING = 8
_LOW_BITS, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BITS = 16


@intrinsic
def _eight_bytes(_: Any, text: Any, start: Any) -> Any:
    """``text[start : start + 8]`` as a little-endian number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(text)(context, builder, args[0]).data
        place = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())
        return builder.load(place, align=1)

    return types.uint64(text, types.int64), generate


@inline
def _digest(text: Bytes, start: int) -> tuple[np.uint64, int]:
    """A hash and the length of a word. Words of under eight bytes never share a hash."""
    digest, length = np.uint64(0), 0
    while True:
        chunk = _eight_bytes(text, start + length)
        zeros = (chunk - _LOW_BITS) & ~chunk & _HIGH_BITS
        if zeros:
            # A name of its own: were ``chunk`` changed, Numba 0.68 would lose it below the branch.
            last = chunk & ((zeros ^ (zeros - np.uint64(1))) >> np.uint64(8))
            return (digest ^ last) * _GOLDEN, length + (trailing_zeros(np.int64(zeros)) >> 3)
        digest, length = (digest ^ chunk) * _GOLDEN, length + 8
        digest ^= digest >> np.uint64(29)


@inline
def _same(text: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    """Whether two words of this length, which is at least eight, are equal."""
    differ, at = np.uint64(0), length - 8
    # Not a range, which would be vectorised at a cost that only very long words repay.
    while not differ and at > 0:
        differ = _eight_bytes(text, start + at) ^ _eight_bytes(other, other_start + at)
        at -= 8
    return (differ | (_eight_bytes(text, start) ^ _eight_bytes(other, other_start))) == 0


def number_words(text: Bytes, n_words: int, places: Ints | None = None) -> tuple[Codes, Bytes]:
    """Number words that each end in a zero byte, by first appearance. Also the distinct ones.

    They follow one another, unless ``places`` says where each starts. No two may overlap.
    """
    bits, places = _FIRST_BITS, np.empty(0, np.int64) if places is None else places
    while len((found := _number_words(text, n_words, places, bits))[0]) < n_words:
        bits += 2
    return found


@kernel
def _number_words(text: Bytes, n_words: int, places: Ints, bits: int) -> tuple[Codes, Bytes]:
    """Stops early if its hash table, of ``2**bits`` slots, gets half full."""
    codes, distinct = np.empty(n_words, np.int32), np.empty(len(text), np.uint8)
    slots, shift, last = np.full(1 << bits, -1, np.int32), np.uint64(64 - bits), (1 << bits) - 1
    digests, starts = np.empty(len(slots) // 2, np.uint64), np.zeros(len(slots) // 2 + 1, np.int64)
    n_found = at = 0
    for word in range(n_words):
        if n_found == len(digests):
            return codes[:word], distinct
        if len(places):
            at = places[word]
        digest, length = _digest(text, at)
        slot = np.int64(digest >> shift)
        while True:
            code = np.int64(slots[np.uint64(slot)])
            if code < 0:
                code, end = np.int64(n_found), starts[n_found]
                for i in range(length + 1):
                    distinct[end + i] = text[at + i]
                slots[slot], digests[code], starts[code + 1] = code, digest, end + length + 1
                n_found += 1
                break
            start = starts[np.uint64(code)]
            alike = digests[np.uint64(code)] == digest
            alike &= starts[np.uint64(code + 1)] - start == length + 1
            if alike and (length < 8 or _same(text, at, distinct, start, length)):
                break
            slot = (slot + 1) & last
        codes[word] = code
        at += length + 1
    return codes, distinct[: starts[n_found]]


@kernel
def renumbered(bounds: Codes, codes: Codes, numbers: Codes) -> tuple[Codes, Codes]:
    """Runs of codes with each replaced by its number, less repeats and the numbers that are -1."""
    kept, kept_bounds = np.empty(len(codes), np.int32), np.zeros(len(bounds), np.int32)
    last_run, at = np.full(max(numbers.max(), 0) + 2, -1, np.int32), np.uint64(0)
    for run in range(len(bounds) - 1):
        for i in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
            number = numbers[np.uint32(codes[i])]
            # Without a branch, since which numbers are -1 cannot be predicted.
            kept[at], slot = number, np.uint32(number + 1)
            at += np.uint64((number >= 0) & (last_run[slot] != run))
            last_run[slot] = run
        kept_bounds[run + 1] = at
    return kept_bounds, kept[:at]
