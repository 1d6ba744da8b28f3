from dialstat.kernels.runtime.csrc cimport ds_table


cdef enum Method:  # of solving one policy's equations
    ELIMINATION
    NESTED_DISSECTION
    GAUSS_SEIDEL
    BICGSTAB


cdef Method first_method(const ds_table* rows, double discount) noexcept nogil
cdef bint worth_dissecting(const ds_table* rows, double discount, Py_ssize_t lanes) noexcept nogil
cdef str name_of(Method method)
