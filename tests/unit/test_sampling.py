from tests.lab.sampling import LONG, sampled

TESTS = ["alone", *(f"pair-{number}" for number in range(2)), *(f"nine-{number}" for number in range(9)), "last"]


def sweep_of(test):
    return test.rpartition("-")[0] or None


def test_a_sample_has_a_third_of_each_sweep_and_every_other_test():
    kept = sampled(TESTS, sweep_of, "seed")
    assert [test.partition("-")[0] for test in kept] == ["alone", "pair", "nine", "nine", "nine", "last"]
    assert kept == sampled(TESTS, sweep_of, "seed")


def test_a_sample_has_a_sixth_of_the_long_tests():
    assert len(sampled([f"{LONG}-{number}" for number in range(13)], sweep_of, "seed")) == 3


def test_other_seeds_reach_every_test():
    assert {test for seed in range(20) for test in sampled(TESTS, sweep_of, seed)} == set(TESTS)
