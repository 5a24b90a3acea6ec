"""Random accesses to global memory have a race just when a plain comparison of pairs finds one."""

import numpy as np
import pytest

BLOCKS, THREADS, PHASES, STEPS = 3, 40, 3, 8
NOTHING, READ, WRITE, ATOMIC = range(4)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module("scripted.cu")


def orderly_script(random, words, spacing, sharing):
    """Each word belongs to a block. In a phase, one thread has it, or all only read or only add."""
    thread, phase, _ = np.indices((BLOCKS * THREADS, PHASES, STEPS))
    owners = random.integers(THREADS, size=(words, 1 + (PHASES - 1) * sharing))
    uses = random.choice([NOTHING, NOTHING, READ, ATOMIC], size=(words, PHASES)) * sharing
    word = random.integers(words // BLOCKS, size=(*thread.shape, 64)) * BLOCKS
    word += thread[..., None] // THREADS
    is_own = owners[word, phase[..., None] * sharing] == thread[..., None] % THREADS
    word = np.take_along_axis(word, is_own.argmax(-1)[..., None], -1)[..., 0]
    own_kind = random.integers(READ, ATOMIC, size=word.shape) * is_own.any(-1)
    kind = np.where(uses[word, phase], uses[word, phase], own_kind)
    size = np.where(kind == ATOMIC, 4, random.choice(random.choice([1, 2, 4, 8], 2), word.shape))
    offset = word * spacing + random.integers(8, size=word.shape) // size * size
    return np.stack([kind, size, offset, thread + 1], -1).astype(np.int32)


def races_with_another(script, place):
    thread, phase, _ = np.indices(script.shape[:3])
    kinds, sizes, offsets, _ = np.moveaxis(script, -1, 0)
    kind, size, offset, _ = script[place]
    overlaps = (kinds != NOTHING) & (offsets < offset + size) & (offset < offsets + sizes)
    in_order = (thread == place[0]) | (thread // THREADS == place[0] // THREADS) & (
        phase != place[1]
    )
    return (overlaps & ~in_order & ((kinds != kind) | (kind == WRITE))).any()


@pytest.mark.parametrize("sharing", [0, 1], ids=["owned", "shared"])
@pytest.mark.parametrize(
    ("words", "spacing", "grid", "barriers"),
    [(300, 8, BLOCKS, 1), (1500, 4096, BLOCKS, 1), (300, 8, 4096, 200)],
    ids=["dense", "packed", "wide stamps"],
)
def test_one_stray_access(faults_of, words, spacing, grid, barriers, sharing):
    random, memory = np.random.default_rng(0), np.zeros(words * spacing, np.int8)
    script = np.zeros((BLOCKS * THREADS, PHASES, STEPS, 4), np.int32)
    sums, verdicts = np.zeros(BLOCKS * THREADS, np.int64), set()
    for seed in range(20):
        memory[:], script[:] = 0, orderly_script(random, words, spacing, sharing)
        place, other = (tuple(random.integers(script.shape[:3])) for _ in range(2))
        script[place] = random.integers(READ, ATOMIC), *script[other][1:3], 200
        arguments = script, memory, sums, BLOCKS, PHASES, STEPS, barriers
        is_racy = races_with_another(script, place)
        assert bool(faults_of("scripted", grid, THREADS, *arguments, seed=seed)) == is_racy, seed
        verdicts.add(is_racy)
    assert verdicts == {False, True}
