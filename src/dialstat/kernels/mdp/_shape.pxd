from dialstat.kernels.runtime.csrc cimport ds_table


cdef enum Shape:
    CHAIN  # narrow, or with no way back: eliminating in order of flow fills in little
    SHEET  # like a grid: slow to cross, with narrow places to cut
    WEB  # a few steps lead everywhere, so it is likely to mix fast


cdef Shape guess_shape(const ds_table* rows, bint all_actions) noexcept nogil
