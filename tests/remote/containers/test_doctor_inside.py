import json


def test_it_examines_the_container_and_its_json_comes_through(repo):
    result = repo.run("doctor", "--json", GPUBUILD_BUILD_NEEDS="not-in-the-image")
    answer = json.loads(result.stdout)
    assert result.returncode == 1
    assert answer["machine"]["image"].startswith("localhost/gpubuild-python:1")
    assert "not-in-the-image" in answer["findings"][0]["cause"]
