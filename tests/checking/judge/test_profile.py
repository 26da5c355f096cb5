import itertools

import numpy as np
import pytest

from verify import Reference, Scan, check
from verify.checking.certificate import band_edges


@pytest.mark.parametrize(
    "shape",
    [(1, 70), (70, 3), (70_001, 3), (301, 333), (3, 100_001), (23, 100_001), (5, 1, 67, 41, 7)],
)
def test_the_profile_is_of_every_element(backend, shape):
    """The sums are small integers, so the errors are known exactly."""
    random, x = np.random.default_rng(0), np.zeros(shape, np.float32)
    x[..., 0] = 1.5
    ulps = random.choice([0, 3, 12], shape)
    ulps.flat[random.integers(x.size, size=9)] = 3 << 19
    error = ulps * 2.0**-23
    y = (1.5 - error).astype(np.float32)
    if len(shape) > 2:
        torch = pytest.importorskip("torch")
        problem, y = Reference(lambda x: x.cumsum(-1), (torch.tensor(x),)), torch.tensor(y)
    else:
        problem = Scan(x)
    [output] = check(problem, y, backend=backend.name, audit=len(shape) == 2).outputs
    counts = np.array(output.profile.ulps.split(), int)
    assert dict(zip(np.flatnonzero(counts), counts[counts > 0], strict=True)) == {
        place: np.count_nonzero(ulps == size)
        for place, size in {0: 0, 3: 3, 5: 12, 22: 3 << 19}.items()
    }
    profile, planes = output.profile, [np.moveaxis(error, at, 0) for at in range(len(shape))]
    along = [*(profile.leading or [profile.rows]), profile.columns]
    rows = profile.rows, error.reshape(-1, shape[-1])
    for bands, plane in (rows, *zip(along, planes, strict=True)):
        edges = list(itertools.pairwise(band_edges(len(plane), min(len(plane), 32))))
        due = [plane[start:end].max() for start, end in edges]
        assert np.array(bands.error.split(), float) == pytest.approx(due, rel=0.05)
        counts = np.array(bands.violations.split(), int)
        assert counts.sum() == output.violations > 0
        assert (counts >= [np.sum(plane[start:end] > 0.1) for start, end in edges]).all()
