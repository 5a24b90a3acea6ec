def test_ok_in_another_file():
    pass
