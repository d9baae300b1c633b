import pytest

import harness


@pytest.fixture(scope="module", params=["builtin", "fastclick"])
def front(request):
    harness.require(request.param)
    return request.param
