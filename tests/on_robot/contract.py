"""The contract tests of the drivers. It runs under MicroPython with `fakes` on the path.

Usage: contract.py DRIVER SETTINGS_AS_JSON. Each check gets fresh fakes, as after a power cycle,
and prints one line. `body_*` checks are for every body, `radio_*` for every radio, and the rest
for the driver that they are named after.
"""

import json
import sys
from array import array

DRIVER, SETTINGS = sys.argv[1], json.loads(sys.argv[2])
SENSOR_COUNT = 3 if DRIVER == "maqueen" else 5
SENSOR_RANGE = SETTINGS["sensor_range"]
FULL_SPEED = 16384
GENOME = bytes(range(52))
FAKES = ("bench", "arduino_alvik", "network", "espnow", "machine", "microbit", "radio")

bench = arduino_alvik = network = espnow = machine = microbit = driver = None


def reload_fakes():
    global driver
    path = "kinswarm.firmware.boards." + DRIVER
    sys.modules.pop(path, None)
    for name in FAKES:
        sys.modules.pop(name, None)
    for name in FAKES:
        globals()[name] = __import__(name)
    driver = __import__(path, None, None, ["*"])


def create_body(**changes):
    network.WLAN().active(True)  # the radio is started first
    return driver.Body(dict(SETTINGS, **changes))


def create_radio(**changes):
    return driver.Radio(dict(SETTINGS, **changes))


def read_sensors(body):
    sensors = array("h", [-1] * SENSOR_COUNT)
    body.read(sensors)
    return list(sensors)


def drain_packets(radio):
    packets = []
    while (packet := radio.receive()) is not None:
        packets.append(bytes(packet))
    return packets


def capture_error(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except BaseException as error:
        return error
    raise AssertionError("no error")


def call_ignoring_errors(function, *arguments):
    """Call a driver as the main loop does, ignoring exceptions."""
    try:
        return function(*arguments)
    except Exception:
        return None


def is_close(actual, expected, tolerance):
    return all(abs(actual[index] - expected[index]) <= tolerance for index in range(len(expected)))


def body_stops_wheels_at_startup():
    bench.wheels[:] = [1, -1]
    create_body()
    assert bench.wheels == [0, 0]


def body_reads_each_sensor_from_clear_to_contact():
    body = create_body()
    for index in range(SENSOR_COUNT):
        for fraction in (0, 0.25, 0.5, 0.9, 1, 3, 20):
            bench.distances[index] = round(fraction * SENSOR_RANGE)
            expected = [0] * SENSOR_COUNT
            expected[index] = 1024 * max(0, 1 - fraction)
            actual = read_sensors(body)
            assert is_close(actual, expected, 2) and min(actual) >= 0 and max(actual) <= 1024, (
                actual
            )


def body_clamps_readings_at_contact():
    body = create_body()
    bench.distances[:] = [-7] * SENSOR_COUNT
    assert read_sensors(body) == [1024] * SENSOR_COUNT


def body_drives_each_wheel_in_both_directions():
    body = create_body()
    speeds = (FULL_SPEED, -FULL_SPEED, 0, 1, -1, 5000, -12000)
    for left in speeds:
        for right in speeds:
            body.drive(left, right)
            assert is_close(bench.wheels, [left / FULL_SPEED, right / FULL_SPEED], 1 / 255), (
                bench.wheels
            )
    body.drive(FULL_SPEED, -FULL_SPEED)
    assert bench.wheels == [1, -1]


def body_stop_is_idempotent():
    body = create_body()
    body.drive(FULL_SPEED, -FULL_SPEED)
    for _ in range(2):
        body.stop()
        assert bench.wheels == [0, 0]


def body_stops_despite_faults():
    body = create_body()
    body.drive(FULL_SPEED, FULL_SPEED)
    bench.faults.update(read=3, drive=3)
    body.stop()
    assert bench.wheels == [0, 0]


def body_recovers_after_faults():
    body = create_body()
    bench.faults.update(read=1, drive=1)
    assert isinstance(capture_error(read_sensors, body), Exception)
    assert isinstance(capture_error(body.drive, FULL_SPEED, FULL_SPEED), Exception)
    bench.distances[1] = SENSOR_RANGE // 2
    assert is_close(read_sensors(body), [0, 512, 0], 2)
    body.drive(-FULL_SPEED, FULL_SPEED)
    assert bench.wheels == [-1, 1]


def body_blocks_at_most_half_a_step():
    body = create_body()
    before = bench.waited_ms
    read_sensors(body)
    body.drive(FULL_SPEED, FULL_SPEED)
    assert bench.waited_ms - before <= SETTINGS["step_ms"] / 2


def body_can_be_recreated_after_stop():
    create_body().stop()
    body = create_body()
    bench.distances[0] = SENSOR_RANGE // 2
    assert is_close(read_sensors(body), [512, 0, 0], 2)


def radio_sets_low_power_and_channel():
    for channel, megahertz in ((1, 2412), (6, 2437), (11, 2462)):
        create_radio(channel=channel)
        assert bench.frequency == megahertz
        assert bench.power == (2 if DRIVER == "espnow_radio" else -12)  # as the manual says


def radio_sends_complete_packets_once():
    radio = create_radio()
    packets = [bytes(range(size)) for size in (1, 33, 250)]
    for packet in packets:
        radio.send(bytearray(packet))
    assert bench.sent == packets and bench.waited_ms == 0


def radio_returns_none_without_blocking():
    radio = create_radio()
    assert radio.receive() is None and bench.waited_ms == 0 and radio.rssi <= 0


def radio_returns_complete_packets_in_order_with_rssi():
    radio = create_radio()
    receptions = [(bytes(range(size)), -20 - size // 3) for size in (250, 1, 52, 250, 33)]
    for packet, rssi in receptions:
        bench.inject_packet(packet, rssi)
    for packet, rssi in receptions:
        actual = radio.receive()
        assert isinstance(actual, (bytes, bytearray))
        assert (bytes(actual), radio.rssi) == (packet, rssi)
    assert radio.receive() is None


def radio_queues_a_step_of_thirty_robots():
    radio = create_radio()
    for _ in range(30):
        bench.inject_packet(GENOME)
    assert drain_packets(radio) == [GENOME] * 30


def radio_recovers_after_queue_overflow():
    radio = create_radio()
    for _ in range(200):
        bench.inject_packet(GENOME)
    assert 30 <= len(drain_packets(radio)) < 200
    bench.inject_packet(b"after")
    assert drain_packets(radio) == [b"after"]


def radio_recovers_after_faults():
    radio = create_radio()
    bench.faults.update(send=1, receive=1)
    assert isinstance(capture_error(radio.send, bytearray(GENOME)), Exception)
    assert isinstance(capture_error(radio.receive), Exception)
    radio.send(bytearray(GENOME))
    bench.inject_packet(GENOME)
    assert bench.sent == drain_packets(radio) == [GENOME]


def radio_recovers_after_foreign_packets():
    radio = create_radio()
    for foreign in (b"", bytes(251), bytes(1470)):
        bench.inject_packet(foreign)
        call_ignoring_errors(radio.receive)
        bench.inject_packet(GENOME)
        assert drain_packets(radio) == [GENOME]


def esp32_neither_moves_at_startup_nor_brakes_when_reversing():
    body = create_body()
    assert not machine.has_moved
    for speed in (FULL_SPEED, -FULL_SPEED, FULL_SPEED):
        body.drive(speed, -speed)
    assert not machine.was_braked


def esp32_calibrates_sensors_of_either_polarity():
    clear, contact = [60000, 0, 1000, 65535, 30000], [20000, 65535, 2000, 0, 30001]
    body = create_body(sensor_clear=clear, sensor_contact=contact)
    levels = (30000, 65535, 500, 0, 50000)
    machine.levels.update({pin: levels[index] for index, pin in enumerate(SETTINGS["sensor_pins"])})
    assert is_close(read_sensors(body), [768, 1024, 0, 1024, 1024], 1)


def esp32_reports_pin_outside_adc1():
    for pin in (4, 5, 24):  # on ADC2, on no ADC, and absent
        bench.wheels[:] = [1, 1]
        error = capture_error(create_body, sensor_pins=[36, 39, pin, 35, 32])
        assert f"pin {pin}" in str(error) and "ADC1" in str(error) and bench.wheels == [0, 0]


def esp32_stays_still_if_a_wheel_pin_is_an_input():
    assert isinstance(capture_error(create_body, right_pins=[27, 37]), OSError)
    assert not machine.has_moved


def alvik_reads_zero_before_first_measurement():
    body = create_body()
    bench.distances[:] = [0] * 5
    arduino_alvik.is_ranging = False
    assert read_sensors(body) == [0] * 5


def alvik_fails_to_read_once_switched_off():
    body = create_body()
    arduino_alvik.is_on = False
    assert isinstance(capture_error(read_sensors, body), OSError)


def alvik_stops_library_thread():
    create_body().stop()
    assert not arduino_alvik.is_thread_running


def alvik_stops_when_its_start_fails():
    for name, value, kind in (
        ("has_right_firmware", False, Exception),
        ("interruption", KeyboardInterrupt(), KeyboardInterrupt),
        ("is_on", False, KeyboardInterrupt),
    ):
        bench.wheels[:] = [1, 1]
        setattr(arduino_alvik, name, value)
        assert isinstance(capture_error(create_body), kind)
        assert bench.wheels == [0, 0] and not arduino_alvik.is_thread_running


def maqueen_finds_its_lidar_at_any_address():
    for address in range(0x30, 0x34):
        microbit.devices = {0x10: microbit.base, 0x29: microbit.Base(), address: microbit.lidar}
        assert read_sensors(create_body()) == [0, 0, 0]


def maqueen_waits_for_slow_devices():
    microbit.base.awake_at_ms, microbit.lidar.awake_at_ms = 1000, 4000
    assert read_sensors(create_body()) == [0, 0, 0] and microbit.base.resets == 1


def maqueen_waits_for_base_reset():
    microbit.base.reset_ms = 8000
    create_body().drive(FULL_SPEED, FULL_SPEED)
    assert bench.wheels == [1, 1]


def maqueen_stops_and_reports_missing_device():
    bench.wheels[:] = [1, 1]
    del microbit.devices[0x33]
    assert "lidar" in str(capture_error(create_body)) and bench.wheels == [0, 0]
    del microbit.devices[0x10]
    assert "switch" in str(capture_error(create_body))


def maqueen_raises_on_failure_response():
    body = create_body()
    microbit.lidar.is_rejecting = True
    assert isinstance(capture_error(read_sensors, body), OSError)
    microbit.lidar.is_rejecting = False
    assert read_sensors(body) == [0, 0, 0]


def maqueen_tolerates_late_response():
    body = create_body()
    microbit.lidar.delay_ms = 130
    for _ in range(2):
        before = bench.waited_ms
        assert (
            isinstance(capture_error(read_sensors, body), OSError)
            and bench.waited_ms - before <= 50
        )
    microbit.lidar.delay_ms = 15
    read_sensors(body)
    bench.distances[2] = 0
    assert read_sensors(body) == [0, 0, 1024]


def maqueen_retries_lost_request():
    body = create_body()
    microbit.lidar.delay_ms = 10**6
    capture_error(read_sensors, body)
    microbit.lidar._responses.clear()
    microbit.lidar.delay_ms = 15
    for _ in range(7):
        capture_error(read_sensors, body)
    assert read_sensors(body) == [0, 0, 0]


def maqueen_resynchronises_after_error_at_any_response_byte():
    body = create_body()
    for distances in ([150, 0x53, 0x63], [0x53, 0x653, 0x353], [255, 0x53, 0x653]):
        for transfers in range(7):
            script = [False] * transfers + [True]
            bench.consume_fault = lambda action, script=script: bool(script) and script.pop(0)
            bench.distances[:3] = distances
            capture_error(read_sensors, body)
            bench.distances[:3] = [0, 100, 200]
            for _ in range(4):
                call_ignoring_errors(read_sensors, body)
                bench.advance_clock(50)
            bench.distances[:3] = [200, 100, 0]
            assert read_sensors(body) == [0, 512, 1024], (distances, transfers)


def espnow_radio_resets_wifi_state_after_soft_reset():
    network.leave_connected(channel=11)
    radio = create_radio(channel=3)
    assert (
        bench.frequency == 2422
        and network.is_active == [True, False]
        and not network.is_power_saving
    )
    bench.inject_packet(GENOME)
    assert drain_packets(radio) == [GENOME]


def espnow_radio_keeps_its_queue_behind_a_long_packet_on_later_builds():
    espnow.MAX_DATA_LEN, espnow.resets_queue = 1470, True
    radio = create_radio()
    bench.inject_packet(bytes(1470))
    bench.inject_packet(GENOME)
    assert drain_packets(radio) == [bytes(1470), GENOME]


def microbit_radio_waits_a_random_part_of_a_step_before_sending():
    waits = []
    driver.sleep_us = lambda time: waits.append((time, len(bench.sent)))
    radio = create_radio(step_ms=100)
    for _ in range(200):
        bench.sent.clear()
        radio.send(bytearray(GENOME))
    assert {(time // 2500, sent) for time, sent in waits} == {(0, 0), (1, 0), (2, 0), (3, 0)}


def main():
    kind = "radio_" if DRIVER.endswith("radio") else "body_"
    for name, check in sorted(globals().items()):
        if name.startswith(kind) or name.startswith(DRIVER + "_"):
            reload_fakes()
            try:
                check()
                print("\npassed", name)
            except Exception as error:
                print("\nfailed", name)
                sys.print_exception(error)


main()
