from dialstat.kernels._runtime cimport Buffers
from dialstat.kernels._steps cimport ds_chain


cdef class Layout(Buffers):
    cdef ds_chain chain

    cdef double* padded(self, const double[:, :, ::1] matrices, Py_ssize_t width, bint flip) except NULL
