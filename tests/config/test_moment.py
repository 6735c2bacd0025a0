import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuctl.config.moment import parse_moment
from gpuctl.model.errors import UsageError

NOW = datetime(2026, 3, 6, 17, 0, tzinfo=UTC).timestamp()  # A Friday, at noon in New York.


@pytest.fixture(autouse=True, scope="module")
def _in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("in 2h", "03-06 19:00"),
        ("now+90m", "03-06 18:30"),
        (" 22:00\r\n", "03-07 03:00"),
        ("9am", "03-07 14:00"),
        ("12:30 AM", "03-07 05:30"),
        ("Tomorrow at 9pm", "03-08 02:00"),
        ("sun 09:00", "03-08 13:00"),
        ("friday 11:00", "03-13 15:00"),
        ("22:00 UTC", "03-06 22:00"),
        ("sat 09:00 Asia/Tokyo", "03-07 00:00"),
        ("2026-04-01 03:00", "04-01 07:00"),
        ("2026-04-01T03:00:00Z", "04-01 03:00"),
        ("2026-04-01T03:00:00-03:30", "04-01 06:30"),
    ],
)
def test_a_time_means_what_people_mean_by_it(text, utc):
    assert datetime.fromtimestamp(parse_moment(text, "start", NOW), UTC).strftime("%m-%d %H:%M") == utc


def test_now_and_the_present_minute_are_at_once():
    assert [parse_moment(text, "start", NOW + 20) for text in ("NOW", "12:00")] == [None, None]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("today 09:00", "has passed"),
        ("2062-01-01 00:00", "more than a year"),
        ("sun 02:30", "clocks change"),
        ("2026-11-01 01:30", "clocks change"),
        ("22:00 CST", "no zone that is certain"),
        ("22:00 Etc/Nowhere", "no zone that is certain"),
        *(
            (text, "is not a time")
            for text in ("", "9", "25:00", "13pm", "03/04 09:00", "2026-02-30 09:00", "soon 9am")
        ),
    ],
)
def test_a_time_that_is_not_certain_is_refused(text, said):
    with pytest.raises(UsageError, match=said):
        parse_moment(text, "start", NOW)


@given(
    st.lists(
        st.sampled_from([*"0129:+-/ TZ", "am", "sat ", "in ", "9999-12-31 ", "0001-01-01 ", "23:59", "a/b"])
    )
)
def test_any_text_is_a_time_to_come_or_a_clear_error(pieces):
    try:
        at = parse_moment("".join(pieces), "start", NOW)
    except UsageError:
        return
    assert at is None or NOW <= at <= NOW + 367 * 86400
