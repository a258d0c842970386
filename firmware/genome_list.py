"""The genome list: the latest packet of each sender, and the robot's own.

Its content depends on the set of senders, not on the order or number of their packets. When it is
full, a keyed hash of the sender decides which are kept. Entry 0 is the robot's own genome, and is
never evicted.
"""

from .buffers import copy_bytes, read_uint
from .fixed import const
from .packet import FITNESS, FITNESS_SIZE, ROBOT, ROBOT_SIZE

_DROPPED_BITMAP_BITS = const(1024)


def compute_rank(sender: int, key: int) -> int:
    """Permute the 24-bit id `sender` with a Feistel network, so that ranks are distinct."""
    high = sender >> 12
    low = sender & 0xFFF
    for round_index in range(4):
        mixed = (low * 0x2C9 + (key >> 4 * round_index)) & 0x7FFF
        mixed = high ^ ((mixed * mixed >> 8) & 0xFFF)
        high = low
        low = mixed
    return high << 12 | low


class GenomeList:
    size: int
    overflow: int  # senders dropped from a full list; ids equal modulo 1024 count as one
    key: int
    eviction_entry: int  # the entry to evict next, or 0 if not yet computed
    senders: list[int]  # by entry, ascending
    slots: list[int]  # by entry: its index in `packets`, so that an insertion copies no bytes
    packets: list[bytearray]
    dropped_bitmap: bytearray  # a bit for each sender in `overflow`

    def __init__(self, capacity: int, packet_size: int) -> None:
        self.senders = [0] * capacity
        self.slots = [0] * capacity
        self.packets = [bytearray(packet_size) for _ in range(capacity)]
        self.dropped_bitmap = bytearray(_DROPPED_BITMAP_BITS // 8)
        self.clear(0)

    def clear(self, key: int) -> None:
        """Remove all entries but 0. The 28-bit `key` determines the next eviction order."""
        self.size = 1
        self.overflow = self.eviction_entry = self.slots[0] = 0
        self.key = key
        for index in range(len(self.dropped_bitmap)):
            self.dropped_bitmap[index] = 0

    def packet(self, entry: int) -> bytearray:
        """Return the stored packet of `entry`, from 0 to `size - 1`. It is not a copy."""
        return self.packets[self.slots[entry]]

    def fitness(self, entry: int) -> int:
        """Return the fitness of `entry` in Q15, from 0 to 32768."""
        return read_uint(self.packet(entry), FITNESS, FITNESS_SIZE)

    def store(self, entry: int, packet: "bytes | bytearray") -> None:
        stored_packet = self.packet(entry)
        copy_bytes(stored_packet, 0, packet, 0, len(stored_packet))

    def add(self, packet: "bytes | bytearray") -> None:
        """Insert or update the entry of the sender of the valid genome `packet`."""
        sender = read_uint(packet, ROBOT, ROBOT_SIZE)
        entry = self._find_entry(sender)
        if entry and self.senders[entry] == sender:
            self.store(entry, packet)
        elif self._reserve_slot(sender):
            self.store(self._insert_sender(sender), packet)

    def swap(self, one: int, other: int) -> None:
        """Exchange the entries `one` and `other`. After this, call `clear` before `add`."""
        slot = self.slots[one]
        self.slots[one] = self.slots[other]
        self.slots[other] = slot

    def _find_entry(self, sender: int) -> int:
        """Return the last entry whose sender is at most `sender`, or 0, by binary search."""
        entry = 0
        span = self.size
        while span > 1:
            half = span >> 1
            entry += half * (self.senders[entry + half] <= sender)
            span -= half
        return entry

    def _reserve_slot(self, sender: int) -> bool:
        """Free a slot at entry `size`. Return False if the list is full and `sender` ranks last."""
        if self.size < len(self.slots):
            self.slots[self.size] = self.size
            return True
        if not self.eviction_entry:
            self.eviction_entry = self._find_eviction_entry()
        if self.size == 1 or compute_rank(sender, self.key) > compute_rank(
            self.senders[self.eviction_entry], self.key
        ):
            self._count_dropped(sender)
            return False
        self._count_dropped(self.senders[self.eviction_entry])
        self.size -= 1
        for entry in range(self.eviction_entry, self.size):
            self.senders[entry] = self.senders[entry + 1]
            self.swap(entry, entry + 1)
        self.eviction_entry = 0
        return True

    def _count_dropped(self, sender: int) -> None:
        byte_index = sender % _DROPPED_BITMAP_BITS >> 3
        if not self.dropped_bitmap[byte_index] & 1 << (sender & 7):
            self.dropped_bitmap[byte_index] |= 1 << (sender & 7)
            self.overflow += 1

    def _find_eviction_entry(self) -> int:
        eviction_entry = 0
        max_rank = -1
        for entry in range(1, self.size):
            rank = compute_rank(self.senders[entry], self.key)
            if rank > max_rank:
                eviction_entry = entry
                max_rank = rank
        return eviction_entry

    def _insert_sender(self, sender: int) -> int:
        entry = self.size
        free_slot = self.slots[entry]
        while entry > 1 and self.senders[entry - 1] > sender:
            self.senders[entry] = self.senders[entry - 1]
            self.slots[entry] = self.slots[entry - 1]
            entry -= 1
        self.senders[entry] = sender
        self.slots[entry] = free_slot
        self.size += 1
        return entry
