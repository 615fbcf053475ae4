"""Public holidays, which a heat forecast takes for Sundays."""

from datetime import date
from functools import cache

import numpy as np
from pydantic import Field, field_validator

from stoker.arrays import Array, Arrays
from stoker.clock import DAY_S, FIRST_MONDAY_S
from stoker.tasks.task import Limits

FIRST_MONDAY = date(1970, 1, 1 + FIRST_MONDAY_S // DAY_S)
YEARS = range(1990, 2071)


@cache
def holidays_in(place: str) -> Array:
    """As days since the Monday from which local time is counted. `place` is as "PL", or with its region as "DE-BY"."""
    try:
        import holidays  # only a site that names a place pays for loading it
    except ImportError:
        raise ValueError("it needs the package `holidays`, which the full install has") from None
    country, _, region = place.upper().partition("-")
    try:
        dates = holidays.country_holidays(country, region or None, YEARS)
    except NotImplementedError as error:
        raise ValueError(f'{error}; give an ISO 3166 code, such as "PL" or "DE-BY"') from None
    return np.array(sorted((each - FIRST_MONDAY).days for each in dates))


class ForecastLimits(Limits):
    holidays: str | None = Field(None, max_length=16, description='whose public holidays count: "PL" or "DE-BY", say')

    @field_validator("holidays")
    @classmethod
    def _known(cls, place: str | None) -> str | None:
        if place:
            holidays_in(place)
        return place

    def calendar(self) -> Arrays:
        """To add to a history."""
        return {"holidays": holidays_in(self.holidays)} if self.holidays else {}
