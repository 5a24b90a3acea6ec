import importlib.util

import pytest
import torch

from rmsnorm import fingerprint

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("rmsnorm._rust") is None, reason="built without the Rust part"
)


@pytest.mark.parametrize(
    ("text", "published"), [(b"", 0xCBF29CE484222325), (b"foobar", 0x85944171F73967E8)]
)
def test_it_is_fnv1a(text, published):
    assert fingerprint(torch.tensor(list(text), dtype=torch.uint8)) == published


def test_it_sees_the_last_bit_but_not_the_layout():
    x = torch.arange(12.0).reshape(3, 4)
    assert fingerprint(x.T.contiguous().T) == fingerprint(x)
    nudged = x.clone()
    nudged[-1, -1] = torch.nextafter(x[-1, -1], x[0, 0])
    assert fingerprint(nudged) != fingerprint(x)


def test_an_error_in_rust_reaches_python():
    with pytest.raises(RuntimeError, match="expected a contiguous tensor"):
        torch.ops.rmsnorm_rust.fingerprint(torch.ones(4, 4).T)
