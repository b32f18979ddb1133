import signal

import matplotlib.pyplot
import pytest

matplotlib.use("agg")
# A shell starts background jobs deaf to Ctrl-C, and some tests would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    matplotlib.pyplot.close("all")
