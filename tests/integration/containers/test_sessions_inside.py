import json


def report_of(repo):
    return json.loads((repo.folder / ".gpubuild/reports/report.json").read_text())


def test_the_status_and_the_last_line_come_through(repo):
    repo.write("noxfile.py", "import gpubuild\ngpubuild.register()")

    said = repo.ok("build", "test")

    assert "1 passed" in said.splitlines()[-1]
    assert report_of(repo)["ran_on"]["image"].startswith("localhost/gpubuild-python:1 (sha256:")
    repo.write("tests/test_more.py", "def test_bad(): assert False")
    assert "1 failed" in repo.fails("-s", "test", tool="nox").splitlines()[-1]
