from demo import _C


def test_value():
    assert _C.value() == 1
