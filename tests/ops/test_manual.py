from . import manual


def test_the_page_is_current():
    assert manual.PAGE.read_text("utf-8") == manual.current(), "run python -m tests.ops.manual"
