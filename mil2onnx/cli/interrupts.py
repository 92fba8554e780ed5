"""Makes Ctrl-C a KeyboardInterrupt wherever it strikes.

While a module is imported, Python may drop the exception, and native code may turn it into an ImportError or a crash.
"""

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_RETRY_SECONDS, _MOST_RETRIES = 0.02, 100


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """An interrupt during an import is put off until that is over, or for two seconds."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    retries: list[threading.Timer] = []
    was_pressed = False

    def on_interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal was_pressed
        was_pressed = True
        if len(retries) >= _MOST_RETRIES or not _is_importing(frame):
            raise KeyboardInterrupt
        retries.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main))
        retries[-1].start()

    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    except Exception:
        if not was_pressed:
            raise
    finally:
        for retry in retries:
            retry.cancel()
            retry.join()
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if was_pressed:  # the command ended before the next try, or the exception was turned into another
        raise KeyboardInterrupt


def _is_importing(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
