"""The original mEDEA: a robot never selects its own genome."""

from .deactivation import Deactivatable


class OriginalMedea(Deactivatable):
    def can_select_own_genome(self) -> bool:
        return False
