"""MicroPython's `time`, with ticks that wrap as a board's do. Sleeping only advances the clock."""

PERIOD = 1 << 30
now = 0
first_tick = PERIOD - 1500


def ticks_ms():
    return (first_tick + now) % PERIOD


def ticks_add(ticks, delta):
    return (ticks + delta) % PERIOD


def ticks_diff(later, earlier):
    return (later - earlier + PERIOD // 2) % PERIOD - PERIOD // 2


def sleep_ms(duration):
    global now
    now += duration


def sleep_us(duration):
    pass
