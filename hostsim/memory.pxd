# Python objects own the simulator's memory, and the kernels use raw pointers into it.

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer


cdef inline void* get_address(object array) except? NULL:
    """Return a pointer to the contiguous `array`, valid while the caller holds a reference."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef extern from *:
    """
    #ifdef __GNUC__
    #define PREFETCH(start) __builtin_prefetch(start)
    #else
    #define PREFETCH(start)
    #endif
    """
    void PREFETCH(const void* start) noexcept nogil


cdef inline void prefetch(const void* start, size_t size) noexcept nogil:
    """Prefetch `size` bytes from `start`. An invalid pointer does not fault."""
    cdef size_t line
    for line in range((size + 63) // 64):
        PREFETCH(<const char*>start + 64 * line)
    PREFETCH(<const char*>start + size - 1)
