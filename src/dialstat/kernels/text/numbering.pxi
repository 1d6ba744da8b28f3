# A hash table that numbers keys other than 0, in the order of their first appearance.

from libc.stdint cimport INT32_MAX
from libc.stdlib cimport calloc, free


cdef struct Slot:
    uint64_t key  # 0 if the slot is free
    int32_t number


@cython.final
@cython.internal
cdef class Numbering:
    cdef Slot* slots
    cdef int bits  # there are 2**bits slots
    cdef int32_t size

    def __cinit__(self):
        self.bits, self.slots = 7, <Slot*>calloc(1 << 7, sizeof(Slot))
        if self.slots == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.slots)

    cdef int32_t add(self, Slot* free_slot, uint64_t key) except -1 nogil:
        cdef Slot* old = self.slots
        cdef Slot* larger
        cdef size_t at, n_slots = <size_t>1 << self.bits
        free_slot[0] = Slot(key, self.size)
        self.size += 1
        if 3 * <size_t>self.size > n_slots:
            larger = <Slot*>calloc(2 * n_slots, sizeof(Slot))
            if larger == NULL or self.size > INT32_MAX // 2:
                free(larger)
                raise MemoryError
            self.slots, self.bits = larger, self.bits + 1
            for at in range(n_slots):
                if old[at].key != 0:
                    slot_of(self, old[at].key)[0] = old[at]
            free(old)
        return self.size - 1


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
