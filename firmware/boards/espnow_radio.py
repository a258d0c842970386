"""Broadcasts over ESP-NOW, for any ESP32."""

import espnow
import network

BROADCAST_ADDRESS = b"\xff\xff\xff\xff\xff\xff"


class Radio:
    def __init__(self, settings: "dict[str, int]") -> None:
        self.rssi = -127
        # A soft reset keeps Wi-Fi as it was, and a connection would determine the channel.
        network.WLAN(network.AP_IF).active(False)
        station = network.WLAN(network.STA_IF)
        station.active(False)
        station.active(True)
        station.disconnect()
        station.config(channel=settings["channel"])
        station.config(txpower=2)  # dBm
        station.config(pm=station.PM_NONE)  # power saving would drop packets
        self.interface = espnow.ESPNow()
        self.interface.config(rxbuf=8192)  # over a hundred genomes
        self._restart_interface()

    def _restart_interface(self) -> None:
        self.interface.active(False)
        self.interface.active(True)
        self.interface.add_peer(BROADCAST_ADDRESS)

    def send(self, packet: bytearray) -> None:
        self.interface.send(BROADCAST_ADDRESS, packet, False)  # does not wait for the transmission

    def receive(self) -> "bytes | bytearray | None":
        packet: bytearray | None
        try:
            sender, packet = self.interface.irecv(0)
        except ValueError:  # an over-long packet, after which MicroPython 1.22 misreads its queue
            self._restart_interface()
            raise
        if packet:
            self.rssi = self.interface.peers_table[sender][0]
        return packet
