from evolog.engine.policies.registry import SEARCH_METHODS
from support.soak import Soak


def test_a_short_soak_loses_and_repeats_nothing(tmp_path):
    tally = Soak(tmp_path, kills=len(SEARCH_METHODS)).run()
    assert (tally["kills"], tally["full disks"] > 0) == (len(SEARCH_METHODS), True)
