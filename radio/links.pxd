# A dynamic array of directed pairs of robots. Its owner frees `items`.

from libc.stdint cimport uint8_t
from libc.stdlib cimport realloc

cdef struct Link:
    int source
    int target

cdef struct Links:
    Link* items
    size_t count
    size_t capacity


cdef inline int reserve_links(Links* links, size_t extra_count) except -1 nogil:
    """Ensure capacity for `extra_count` more links, or raise MemoryError."""
    cdef void* resized
    if links.count + extra_count > links.capacity:
        resized = realloc(links.items, 2 * (links.count + extra_count) * sizeof(Link))
        if resized == NULL:
            raise MemoryError
        links.items = <Link*>resized
        links.capacity = 2 * (links.count + extra_count)


cdef inline void append_link_if(
    Links* links, int source, int target, bint condition
) noexcept nogil:
    """Append a link if `condition` is 1.

    The slot is written in either case, to avoid an unpredictable branch, so the caller must reserve
    it.
    """
    links.items[links.count].source = source
    links.items[links.count].target = target
    links.count += condition


cdef inline void filter_links_by_flags(Links* links, const uint8_t* flags) noexcept nogil:
    """Retain the links whose source and target are both set in `flags` (robot_count,)."""
    cdef Links retained = Links(links.items, 0, 0)
    cdef size_t index
    cdef Link link
    for index in range(links.count):
        link = links.items[index]
        append_link_if(&retained, link.source, link.target, flags[link.source] & flags[link.target])
    links.count = retained.count


cdef inline void drop_suppressed_links(
    Links* links, const uint8_t* tx_buffer, size_t packet_size
) noexcept nogil:
    """Remove the links whose source's row of `tx_buffer` starts with a zero byte."""
    cdef Links retained = Links(links.items, 0, 0)
    cdef size_t index
    cdef Link link
    for index in range(links.count):
        link = links.items[index]
        append_link_if(
            &retained, link.source, link.target, tx_buffer[link.source * packet_size] != 0
        )
    links.count = retained.count
