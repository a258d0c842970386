# Medium access control: the start time of each transmission in a step.
#
# Each robot has its own clock phase, so its packet is due at a fixed offset in the step, plus
# jitter. Times are in ticks of 2**-30 steps.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from kinswarm.radio.rng cimport hash64, hash32

cdef enum:
    TICKS_PER_STEP = 1 << 30
    BACKOFF_SLOTS = 32  # 802.11b's contention window, which never grows for broadcasts

cdef struct MacTiming:
    int64_t airtime
    int64_t jitter
    bint carrier_sense
    int64_t difs  # the idle time that a sender waits for
    int64_t slot

cdef struct Transmission:
    int sender
    int start

cdef struct MacState:
    MacTiming timing
    uint64_t key
    int robot_count
    Transmission* unsorted_due  # (robot_count,): the packets that are due in this step
    Transmission* due  # (robot_count,): the same, sorted by start time
    int* buckets
    Transmission* transmissions  # (2 * robot_count,): a packet may be deferred by a step
    int count
    int64_t sent
    int64_t unsent
    # Carrier sense. The pending senders form one linked list for each backoff slot.
    int64_t idle_from
    int slot_index
    int pending_count
    int* backoff_heads  # (BACKOFF_SLOTS,): the first sender plus one, or 0
    int* next_pending
    uint8_t* is_pending


cdef inline void schedule_transmissions(
    MacState* mac, const uint8_t* tx_buffer, size_t packet_size, int64_t step
) noexcept nogil:
    """Schedule the packets of `step`.

    Reads the first byte of each row of `tx_buffer` (robot_count, packet_size), where 0 suppresses
    the packet. Writes `mac.transmissions` (mac.count,), sorted by start time.
    """
    cdef int due_count = list_due_transmissions(mac, tx_buffer, packet_size, step)
    if mac.timing.carrier_sense:
        contend_for_channel(mac, due_count, <uint32_t>hash64(mac.key, 2 * step + 2))
    else:
        mac.transmissions, mac.count = mac.due, due_count
    mac.sent += mac.count


cdef inline int list_due_transmissions(
    const MacState* state, const uint8_t* tx_buffer, size_t packet_size, int64_t step
) noexcept nogil:
    """Bucket-sort the packets that are due in `step` into `due`, and return their count."""
    cdef MacState mac = state[0]
    cdef uint32_t phase_key = <uint32_t>hash64(mac.key, 0)
    cdef uint32_t jitter_key = <uint32_t>hash64(mac.key, 2 * step + 1)
    cdef int64_t bucket_count = 2 * mac.robot_count
    cdef int robot, index, sorted_index, count = 0
    cdef uint32_t delay
    cdef Transmission transmission
    for robot in range(mac.robot_count):
        delay = <uint64_t>hash32(jitter_key + robot) * mac.timing.jitter >> 32
        mac.unsorted_due[robot].sender = robot
        mac.unsorted_due[robot].start = (hash32(phase_key + robot) + delay) & (TICKS_PER_STEP - 1)
    for robot in range(mac.robot_count):
        mac.unsorted_due[count] = mac.unsorted_due[robot]
        count += tx_buffer[robot * packet_size] != 0
    memset(mac.buckets, 0, (bucket_count + 1) * sizeof(int))
    for index in range(count):
        mac.buckets[(mac.unsorted_due[index].start * bucket_count >> 30) + 1] += 1
    sorted_index = 0
    for index in range(bucket_count):
        sorted_index += mac.buckets[index]
        mac.buckets[index] = sorted_index
    for index in range(count):
        sorted_index = mac.unsorted_due[index].start * bucket_count >> 30
        mac.due[mac.buckets[sorted_index]] = mac.unsorted_due[index]
        mac.buckets[sorted_index] += 1
    for index in range(1, count):
        transmission, sorted_index = mac.due[index], index
        while sorted_index and mac.due[sorted_index - 1].start > transmission.start:
            mac.due[sorted_index] = mac.due[sorted_index - 1]
            sorted_index -= 1
        mac.due[sorted_index] = transmission
    return count


cdef inline void contend_for_channel(MacState* state, int due_count, uint32_t key) noexcept nogil:
    """Apply 802.11's distributed coordination function to the first `due_count` due packets.

    Every robot is assumed to sense every other's carrier.
    """
    cdef MacState local_state = state[0]  # a copy can stay in registers
    cdef MacState* mac = &local_state
    cdef int index, backoff_slot
    cdef Transmission transmission
    mac.count = 0
    for index in range(due_count):
        transmission = mac.due[index]
        transmit_pending_until(mac, transmission.start)
        if mac.is_pending[transmission.sender]:
            mac.unsent += 1  # the new packet replaces the pending one
        elif not mac.pending_count and transmission.start >= mac.idle_from:
            mac.transmissions[mac.count] = transmission
            mac.count += 1
            mac.idle_from = transmission.start + mac.timing.airtime + mac.timing.difs
        else:
            backoff_slot = (
                (mac.slot_index + hash32(key + transmission.sender)) & (BACKOFF_SLOTS - 1)
            )
            mac.next_pending[transmission.sender] = mac.backoff_heads[backoff_slot]
            mac.backoff_heads[backoff_slot] = transmission.sender + 1
            mac.is_pending[transmission.sender] = True
            mac.pending_count += 1
    transmit_pending_until(mac, TICKS_PER_STEP - 1)
    mac.idle_from = max(mac.idle_from - TICKS_PER_STEP, 0)
    state[0] = local_state


cdef inline void transmit_pending_until(MacState* mac, int64_t end_time) noexcept nogil:
    """Count down idle slots up to `end_time`. Senders whose backoff ends in one slot collide."""
    cdef int sender
    while mac.pending_count and mac.idle_from <= end_time:
        sender = mac.backoff_heads[mac.slot_index] - 1
        mac.backoff_heads[mac.slot_index] = 0
        mac.slot_index = (mac.slot_index + 1) & (BACKOFF_SLOTS - 1)
        if sender < 0:
            mac.idle_from += mac.timing.slot
            continue
        while sender >= 0:
            mac.transmissions[mac.count] = Transmission(sender, <int>mac.idle_from)
            mac.count += 1
            mac.pending_count -= 1
            mac.is_pending[sender] = False
            sender = mac.next_pending[sender] - 1
        mac.idle_from += mac.timing.airtime + mac.timing.difs
