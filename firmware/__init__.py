"""The code that runs on a robot. MicroPython, CPython and the compiled simulator share it.

It does no I/O, uses only integers that fit MicroPython's 31 bits, and allocates only in
`__init__`. Arrays, bytearrays and lists keep the length that they have after `__init__`.
"""
