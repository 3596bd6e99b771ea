import pytest

from geosample.core.result import number


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (0.8712, 3, "0.871"),
        (1234.5678, 3, "1,235"),
        (0.00134, 3, "0.0013"),
        (0.034, 2, "0.034"),
        (0.0000134, 3, "1.3e-05"),
        (0, 2, "0.00"),
        (float("inf"), 3, "inf"),
    ],
)
def test_a_score_keeps_two_digits_at_least(value, digits, text):
    assert number(value, digits) == text
