"""A kernel past the limits of the passes is refused, with the cause. The benchmark `compile-scaling` times that."""

import pytest
from support.cost import measure
from support.large import OVERSIZED


@pytest.mark.parametrize("name", OVERSIZED)
def test_is_refused(name):
    source, cause = OVERSIZED[name]
    cost = measure(source)
    assert cost.status == 1, cost.messages
    assert cause in cost.messages.splitlines()[0]
    assert cost.megabytes < 1000
