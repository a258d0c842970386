"""The registry of supported boards. docs/boards.md cites the source of each value.

A board is one `BoardSpec` in `BOARDS`. Its key is the value of `board.model`, the name of its
preset, and the name of its body driver in firmware/boards/.
"""

from typing import NamedTuple

from kinswarm.hostsim.errors import KinswarmError

UsbId = tuple[int, int]  # vendor ID, product ID


class Chip(NamedTuple):
    """A microcontroller with its MicroPython port."""

    name: str  # as error messages show it
    platform: str  # its `sys.platform`
    min_micropython_version: tuple[int, int]
    radio_model: str  # the `radio.model` that simulates its radio
    radio_driver: str  # the radio driver's module in firmware/boards/
    can_append: bool  # whether files can be opened for appending, which a journal requires
    file_chunk_count: int | None = None  # the file system's capacity, if it is allocated in chunks


class Chassis(NamedTuple):
    """The values from which a board's preset is built. Lengths are in millimetres."""

    diameter: float
    wheel_diameter: float
    track_width: float
    max_rpm: float
    sensor_range: float
    sensor_angles: tuple[float, ...]  # degrees, from left to right
    min_rssi: int  # dBm


class BoardSpec(NamedTuple):
    """Everything that the simulator and the hardware tools need to support one board."""

    chip: Chip
    usb_ids: tuple[UsbId, ...]
    install_instructions: str  # the instructions for installing MicroPython
    chassis: Chassis | None = None  # None: the board has no preset
    has_configurable_pins: bool = False  # whether the [esp32] section describes its wiring


ESP32 = Chip("an ESP32", "esp32", (1, 22), "espnow", "espnow_radio", can_append=True)
MICROBIT = Chip(
    "a micro:bit v2",
    "microbit",
    (1, 15),
    "microbit",
    "microbit_radio",
    can_append=False,
    file_chunk_count=160,
)

BOARDS = {
    "esp32": BoardSpec(
        ESP32,
        usb_ids=((0x303A, 0x4001), (0x303A, 0x1001)),
        install_instructions=(
            "download its .bin from micropython.org/download, and run `esptool.py --port PORT "
            "erase_flash`, then `esptool.py --port PORT write_flash ADDRESS FILE.bin` with the "
            "address that the download page gives"
        ),
        chassis=Chassis(
            diameter=80.0,
            wheel_diameter=32.0,
            track_width=70.0,
            max_rpm=100.0,
            sensor_range=80.0,
            sensor_angles=(90.0, 45.0, 0.0, -45.0, -90.0),
            min_rssi=-45,
        ),
        has_configurable_pins=True,
    ),
    "alvik": BoardSpec(
        ESP32,
        usb_ids=((0x2341, 0x056B),),
        install_instructions=(
            "press its reset button twice, and run `dfu-util -d 0x2341:0x0070 -R -D FILE` with the "
            ".app-bin file from micropython.org/download/ARDUINO_NANO_ESP32"
        ),
        chassis=Chassis(
            diameter=110.0,
            wheel_diameter=34.0,
            track_width=89.0,
            max_rpm=70.0,
            sensor_range=200.0,
            sensor_angles=(22.5, 7.5, 0.0, -7.5, -22.5),
            min_rssi=-45,
        ),
    ),
    "maqueen": BoardSpec(
        MICROBIT,
        usb_ids=((0x0D28, 0x0204),),
        install_instructions=(
            "copy the .hex file of a release of "
            "github.com/microbit-foundation/micropython-microbit-v2 to the MICROBIT drive"
        ),
        chassis=Chassis(
            diameter=135.0,
            wheel_diameter=43.0,
            track_width=107.5,
            max_rpm=133.0,
            sensor_range=200.0,
            sensor_angles=(20.0, 0.0, -20.0),
            min_rssi=-60,
        ),
    ),
}
DRIVER_MODULES = {
    module for name, spec in BOARDS.items() for module in (name, spec.chip.radio_driver)
}

# No physical s-bot runs MicroPython. Its only driver is the emulated one of `fleet sbot`.
SBOT = BoardSpec(
    Chip("a rehearsal fleet", "linux", (1, 22), "none", "", can_append=True),
    usb_ids=(),
    install_instructions="start `kinswarm fleet sbot`",
)
SBOT_DRIVER, SBOT_STEP_MS = "sbot_body", 200

# Generic USB-to-serial bridges. Printers and laboratory instruments use them too, so their ports
# are opened only if the user names them.
SERIAL_BRIDGE_USB_IDS = (
    (0x10C4, 0xEA60),
    (0x1A86, 0x7523),
    (0x1A86, 0x55D3),
    (0x1A86, 0x55D4),
    (0x0403, 0x6001),
)


def get_board_spec(name: str) -> BoardSpec:
    """Return the spec of the `board.model` value `name`. Raise `KinswarmError` if it is "none"."""
    if name not in BOARDS:
        raise KinswarmError(
            f"These settings name no real robot. Start from a preset ({', '.join(BOARDS)}), or "
            "set board.model."
        )
    return BOARDS[name]
