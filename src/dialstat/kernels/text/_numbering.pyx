"""A hash table that numbers keys other than 0, in the order of their first appearance."""

cimport cython
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport calloc, free

cimport dialstat.kernels.runtime.buffers  # no-cython-lint: it guards the raising of errors


@cython.final
cdef class Numbering:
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
