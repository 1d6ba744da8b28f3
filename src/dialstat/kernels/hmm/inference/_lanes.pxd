from dialstat.kernels.hmm.inference._arguments cimport Arguments


cdef bint try_lanes(Arguments call, double usual_cost) except -1
