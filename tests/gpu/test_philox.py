"""The random numbers are Philox4x32-10's."""

import numpy as np
import pytest
from support.reference import philox, philox4x32, uniform

# Counter, key and answer, as published with Random123. The language can reach only the first, since its counter's high
# words are 0. So all three check the reference, and the reference checks the language.
PUBLISHED = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]

SOURCE = """
kernel random(seed: u64, offsets: u64[N], out words: u32[4, N], out fractions: f32[N]) {
    grid n in 0..N by 128 {
        let (a, b, c, d) = philox(seed, offsets[n +: 128]);
        words[0, n +: 128] = a;
        words[1, n +: 128] = b;
        words[2, n +: 128] = c;
        words[3, n +: 128] = d;
        fractions[n +: 128] = uniform(seed, offsets[n +: 128]);
    }
}
"""


def test_the_reference_gives_the_published_answers():
    for counter, key, answer in PUBLISHED:
        assert list(philox4x32(counter, key)) == answer


@pytest.mark.parametrize("seed", [0, 0xA4093822_299F31D0])
def test_philox_and_uniform(device, seed):
    edges = np.array([0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1], np.uint64)
    offsets = np.append(edges, np.random.default_rng(3).integers(2**64, size=300, dtype=np.uint64))
    words, fractions = device.run(SOURCE, dict(seed=seed, offsets=offsets), "words fractions")
    np.testing.assert_array_equal(words, philox(seed, offsets))
    np.testing.assert_array_equal(fractions, uniform(seed, offsets))
