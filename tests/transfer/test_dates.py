from datetime import datetime

import pytest

from recallq import InvalidInput
from worker.transfer.imports.dates import parse_date


@pytest.mark.parametrize(
    ("written", "order", "meant"),
    [
        ("2031-03-04", None, "2031-03-04T00:00Z"),
        ("20310304", None, "2031-03-04T00:00Z"),
        ("2031/03/04", "day-first", "2031-03-04T00:00Z"),
        ("2031-03-04 18:30+01:00", None, "2031-03-04T17:30Z"),
        ("4 March 2031", None, "2031-03-04T00:00Z"),
        ("Mar 4, 2031 6:30 PM", None, "2031-03-04T18:30Z"),
        ("Tue Mar 04 2031 18:30:00 GMT+0200", None, "2031-03-04T16:30Z"),
        ("24.12.2031", None, "2031-12-24T00:00Z"),
        ("12/24/31", None, "2031-12-24T00:00Z"),
        ("04/03/2031", "day-first", "2031-03-04T00:00Z"),
        ("04/03/2031", "month-first", "2031-04-03T00:00Z"),
        (1930348800, None, "2031-03-04T00:00Z"),
        ("1930348800250", None, "2031-03-04T00:00:00.25Z"),
        (1930348800.25, None, "2031-03-04T00:00:00.25Z"),
    ],
)
def test_usual_spellings_are_understood(written, order, meant):
    assert parse_date("expires_at", written, order) == datetime.fromisoformat(meant)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("04/03/2031", "either 04 March or 03 April; pass --dates day-first"),
        ("4 March 2031 18:00 CST", "write its offset"),
        ("4 March", "not a whole date"),
        ("March 2031", "not a whole date"),
        ("47911", "not a whole date"),
        ("2031-02-30", "not a whole date"),
        ("4 March 2031 18:00 +9900", "not a whole date"),
        (True, "not a whole date"),
    ],
)
def test_a_date_is_never_guessed(written, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_date("expires_at", written, None)
