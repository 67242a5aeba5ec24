import pytest
from modes import MODES


@pytest.fixture(params=MODES)
def run_converted(request):
    """Call a function converted, in each of the ways in which its code can run on plain values."""
    return MODES[request.param]
