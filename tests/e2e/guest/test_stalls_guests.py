"""The reasons of the planted stalls on Debian's kernels. See guest/stalls.sh."""

import pytest

from guests import KERNELS, Boot
from harness import IS_LONG
from stalls import PLANTS, check_plant

pytestmark = [pytest.mark.guest, pytest.mark.long]
BOOTS = [Boot("stalls.sh", kernel, ("-d", "1"), 200) for kernel in KERNELS if IS_LONG]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("plant", PLANTS)
def test_the_first_stall_has_the_right_reason(booted, kernel, plant):
    check_plant(booted["stalls.sh", kernel][plant].result(status=2), plant)
