"""Choose the part of the long sweeps that CI runs. Another seed gives another part."""

import math
import random
from collections import defaultdict


def sampled(tests, sweep_of, seed):
    """Return the tests in their order, with only a third of each sweep. `sweep_of` gives None for a test in none."""
    sweeps = defaultdict(list)
    for test in tests:
        sweeps[sweep_of(test)].append(test)
    kept, generator = set(sweeps.pop(None, [])), random.Random(seed)
    for members in sweeps.values():
        kept.update(generator.sample(members, math.ceil(len(members) / 3)))
    return [test for test in tests if test in kept]
