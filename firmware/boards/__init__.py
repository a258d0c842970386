"""The code that accesses hardware. Unlike the core, it may use floats and allocate.

A robot's module has a `Body`, and a radio's module a `Radio`; `firmware/drivers.pyi` defines their
interfaces. Each is constructed from one dict of settings.
"""
