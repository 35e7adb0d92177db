"""The shapes of the serving suites, which tune.py tunes too. Products are M, N, K."""

GROUP = 128  # the elements along K that share a scale

# Each shape's guess at BN and SPLITS, which make nearly whole waves of 132 points.
SWEEP = {
    (1024, 1024, 1024): (64, 1),
    (2048, 2048, 2048): (256, 1),
    (4096, 4096, 4096): (256, 1),
    (8192, 8192, 8192): (256, 1),
    (4000, 4104, 4072): (192, 1),
} | {
    (m, n, k): guess
    for (n, k), guesses in {
        (6144, 4096): [(64, 1), (64, 1), (96, 2), (192, 1), (192, 1)],
        (28672, 4096): [(64, 1), (64, 1), (224, 1), (224, 1), (256, 1)],
        (4096, 14336): [(64, 2), (64, 2), (128, 4), (128, 1), (256, 1)],
        (8192, 8192): [(64, 1), (64, 1), (128, 2), (256, 1), (256, 1)],
    }.items()
    for m, guess in zip([1, 16, 128, 512, 2048], guesses, strict=True)
}

FP8_SIDES = [4096, 8192]
GROUPED = [(8, 8192, 14336, 4096), (128, 32768, 1536, 2048)]  # the groups come first
W4A16 = [(1, 28672, 8192), (16, 28672, 8192)]
MOE_LAYERS = [(8, 2, 4096, 14336), (128, 8, 2048, 768)]  # experts, top, hidden and inner
MOE_TOKENS = [64, 4096]
