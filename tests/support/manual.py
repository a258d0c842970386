"""Reads the manual's pages."""

import re

from support.paths import ROOT


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
