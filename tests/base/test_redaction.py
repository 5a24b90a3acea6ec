import pytest

from gpubuild.base.redaction import arguments_without_secrets


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["https://me:p@ss@example.org/a@v1"], ["https://***@example.org/a@v1"]),
        (["x @ https://example.org/x.whl?sig=1#a=b"], ["x @ https://example.org/x.whl?***#a=b"]),
        (["--hf-token", "1", "--api-key=2", "-x"], ["--hf-token", "***", "--api-key=***", "-x"]),
        (
            ["serve.py --password 1 -v", "HF_TOKEN=1"],
            ["serve.py --password *** -v", "HF_TOKEN=***"],
        ),
    ],
)
def test_secrets_are_hidden(words, expected):
    assert list(arguments_without_secrets(words)) == expected


def test_what_only_looks_like_a_secret_stays():
    words = ["-k", "token and auth", "tiktoken==0.7", "--no-auth", "--lf", "t.py::test[n=3]"]
    assert list(arguments_without_secrets(words)) == words
