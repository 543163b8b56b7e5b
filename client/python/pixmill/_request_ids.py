"""The ids by which the daemon's log knows calls."""

import os
import re

HEADER = "x-request-id"


def request_id_for(wanted: str = "") -> str:
    """The caller's own if a header can carry it, and else a random one."""
    return wanted if re.fullmatch(r"[!-~]{1,128}", wanted) else os.urandom(8).hex()
