cdef const Py_ssize_t[::1] indices(str name, values, Py_ssize_t high)
