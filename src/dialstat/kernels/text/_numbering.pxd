cimport cython
from libc.stdint cimport int32_t, uint64_t


cdef struct Slot:
    uint64_t key  # 0 if the slot is free
    int32_t number


@cython.final
cdef class Numbering:
    cdef Slot* slots
    cdef int bits  # there are 2**bits slots
    cdef int32_t size

    cdef int32_t add(self, Slot* free_slot, uint64_t key) except -1 nogil


cdef inline Slot* slot_of(Numbering table, uint64_t key) noexcept nogil:
    """The slot that holds the key, or the free one where it belongs."""
    cdef uint64_t at = ((key ^ key >> 29) * 0x9E3779B97F4A7C15ULL) >> (64 - table.bits)
    while table.slots[at].key != key and table.slots[at].key != 0:
        at = (at + 1) & ((1ULL << table.bits) - 1)
    return &table.slots[at]


cdef inline int32_t number_of(Numbering table, uint64_t key) except -1 nogil:
    """A new key gets the next number."""
    cdef Slot* slot = slot_of(table, key)
    return slot.number if slot.key != 0 else table.add(slot, key)
