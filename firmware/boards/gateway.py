"""A tethered board that prints the records that it receives by radio."""

import time

from ..packet import RECORD_KIND, has_header
from .console import print_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..drivers import Radio

GATEWAY_STARTED_MESSAGE = "The gateway is listening."


def relay_records(radio: "Radio", swarm: int) -> None:
    print(GATEWAY_STARTED_MESSAGE)
    while True:
        try:
            received_packet = radio.receive()
        except Exception as error:
            print("Error:", repr(error))
            time.sleep_ms(100)
            continue
        if received_packet is None:
            time.sleep_ms(10)
        elif has_header(received_packet, RECORD_KIND, swarm):
            print_line(received_packet)
