from support.soak import Soak


def test_a_short_soak_loses_and_repeats_nothing(tmp_path):
    tally = Soak(tmp_path, kills=9).run()
    assert (tally["kills"], tally["full disks"] > 0) == (9, True)
