"""Choose the part of the long sweeps that CI runs. Another seed gives another part."""

import math
import random
from collections import defaultdict

LONG = "long"


def sampled(tests, sweep_of, seed):
    """Return the tests in their order, with a sixth of the sweep LONG and a third of each other one.

    `sweep_of` gives None for a test in none.
    """
    sweeps = defaultdict(list)
    for test in tests:
        sweeps[sweep_of(test)].append(test)
    kept, generator = set(sweeps.pop(None, [])), random.Random(seed)
    for name, members in sweeps.items():
        kept.update(generator.sample(members, math.ceil(len(members) / (6 if name == LONG else 3))))
    return [test for test in tests if test in kept]
