"""Arduino's Alvik library, 1.1.4. See `bench`.

`begin()` prints as the real one does, with escapes and no final newline. Where that would block
indefinitely, with `is_on` false, this one gets a Ctrl-C. While `is_ranging` is false, as it is on a
real robot until the first measurement, distances are None. `interruption` is raised inside
`begin()`, after its thread has started.
"""

import bench

is_on = True
is_ranging = True
has_right_firmware = True
interruption = None
is_thread_running = False


class ArduinoAlvik:
    def begin(self):
        global is_thread_running
        if not is_on:
            print("\n********** Please turn on your Arduino Alvik! **********\n")
            self.stop()
            raise KeyboardInterrupt
        is_thread_running = True
        if interruption:
            raise interruption
        bench.wheels[:] = [0, 0]  # it resets the carrier board
        print("\033[2K\033[1G\r \U0001f40d \U0001f916     ", end="")
        bench.advance_clock(3300)
        if not has_right_firmware:
            self.stop()
            raise Exception("\n********** PLEASE UPDATE ALVIK FIRMWARE **********\n")
        return 0

    @staticmethod
    def is_on():
        return is_on

    def get_distance(self, unit="cm"):
        if bench.consume_fault("read"):
            raise Exception("Unexpected error: memory allocation failed")
        if not (is_thread_running and is_ranging):
            return (None,) * 5
        return tuple(int(distance) / {"mm": 1, "cm": 10}[unit] for distance in bench.distances[:5])

    def set_wheels_speed(self, left_speed, right_speed, unit="rpm"):
        if (left_speed or right_speed) and bench.consume_fault("drive"):
            raise MemoryError
        full_speed = {"rpm": 70, "%": 100}[unit]
        bench.wheels[:] = [left_speed / full_speed, right_speed / full_speed]

    def stop(self):
        global is_thread_running
        self.set_wheels_speed(0, 0)
        is_thread_running = False
