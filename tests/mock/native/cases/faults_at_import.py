from cuda_calls import overrun

overrun()


def test_fault_at_import():
    pass
