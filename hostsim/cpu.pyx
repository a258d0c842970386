"""Detects the vector instruction sets that this CPU and operating system support."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define CPU_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define CPU_HAS(feature) 0
    #endif
    #define HAS_AVX2 CPU_HAS("avx2")
    #define HAS_AVX512 (CPU_HAS("avx512f") && CPU_HAS("avx512bw") \
        && CPU_HAS("avx512dq") && CPU_HAS("avx512vl"))
    """
    bint HAS_AVX2, HAS_AVX512


def get_vector_widths():
    """Return the supported vector widths' names, widest first. All give identical results."""
    supported = {"avx512": HAS_AVX512, "avx2": HAS_AVX2, "baseline": True}
    return [name for name, is_supported in supported.items() if is_supported]
