"""The `kinswarm` command. Heavy libraries are imported lazily, by the commands that use them."""

import gc
import logging
import os
import signal
import sys
import warnings

from kinswarm.hostsim.errors import KinswarmError
lazy from kinswarm.tools.cli.app import app as command_group


def main() -> None:
    """Run the command in `sys.argv`, and report expected errors without a traceback."""
    # Nothing here multiplies matrices, and idle BLAS threads spin for as long as a run takes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # avoids repeated garbage collections while libraries are imported
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # handle SIGTERM like Ctrl-C
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    logger = logging.getLogger("kinswarm")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        command_group(prog_name="kinswarm")
    except KeyboardInterrupt:  # raised before click's own handler is active
        sys.exit(130)
    except KinswarmError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {prefix}{error.strerror or error}.")
    except MemoryError:
        sys.exit("Error: Out of memory. Use fewer robots or generations.")
    finally:
        gc.freeze()  # skips the garbage collection at exit
