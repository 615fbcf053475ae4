"""A price's unit is read from the file or given. It is never guessed from the size of the prices."""

import json

import pytest

from stoker.errors import InputError
from stoker.series.prices import read_prices
from stoker.series.table import Reading


@pytest.fixture
def read(tmp_path):
    def read(header, cell="12.5", unit=None, title=""):
        lines = [title, f"time;{header}", *(f"2025-06-14 0{hour}:00;{cell}" for hour in range(4))]
        (tmp_path / "prices.csv").write_text("\n".join(lines))
        return read_prices(tmp_path / "prices.csv", Reading(), unit=unit)

    return read


@pytest.mark.parametrize(
    ("header", "cell", "price", "currency"),
    [
        ("Price [EUR/MWh]", "0.5", 0.0005, "EUR"),
        ("price_eur_per_mwh", "12.5", 0.0125, "EUR"),
        ("Deutschland/Luxemburg [€/MWh] Originalauflösungen", "12,5", 0.0125, "EUR"),
        ("SpotPriceDKK", "12,5", 0.0125, "DKK"),
        ("Price (pence/kWh)", "12.5", 0.125, "GBP"),
        ("Unit rate (p/kWh)", "12.5", 0.125, "GBP"),
        ("Price (£/kWh)", "0.5", 0.5, "GBP"),
        ("Pris (öre/kWh)", "12,5", 0.125, "SEK"),
        ("Pris [kr/kWh]", "12,5", 12.5, "SEK"),
        ("Hinta (snt/kWh)", "12,5", 0.125, "EUR"),
        ("Preis [Rp./kWh]", "12.5", 0.125, "CHF"),
        ("Cena (gr/kWh)", "12,5", 0.125, "PLN"),
        ("Price ¢/kWh", "12.5", 0.125, "EUR"),
        ("Prix (c€/kWh)", "12,5", 0.125, "EUR"),
        ("Price in cents per kWh", "12.5", 0.125, "EUR"),
        ("price\n-;ct/kWh", "12.5", 0.125, "EUR"),
        ("price", "12,5 ct/kWh", 0.125, "EUR"),
        ("marketprice;unit", "0.5;Eur/MWh", 0.0005, "EUR"),
        ("Price [Currency/MWh];Currency", "12.5;PLN", 0.0125, "PLN"),
        ("Price per kWh", "0.25", 0.25, None),
        ("Price per kWh", "12.5p", 0.125, "GBP"),
        ("price_p_kwh", "12.5", 0.125, "GBP"),
        ("Pris öre/kWh (SEK)", "12,5", 0.125, "SEK"),
        ("Precio (cént. €/kWh)", "12,5", 0.125, "EUR"),
        ("Price GR EUR/MWh", "12.5", 0.0125, "EUR"),
        ("Price (EUR/MWhe)", "12.5", 0.0125, "EUR"),
        ("Ár (Ft/kWh)", "12,5", 12.5, "HUF"),
        ("price (incl. VAT);price_unit", "12.5;ct/kWh", 0.125, "EUR"),
        ("price_ct_per_kwh;unit", "12.5;EUR/MWh", 0.125, "EUR"),
        ("Generated (kWh);Cost (EUR);Spot (EUR/MWh)", "0.2;0.1;12.5", 0.0125, "EUR"),
    ],
)
def test_the_unit_comes_from_the_file(read, header, cell, price, currency):
    prices = read(header, cell)
    assert prices.series.values == pytest.approx([price] * 4)
    assert prices.currencies[:1] == ((currency,) if currency else ())


def test_a_title_may_state_the_unit(read):
    assert read("DK1", title="Elspot Prices in EUR/MWh").series.values[0] == pytest.approx(0.0125)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("price", "0.25"),
        ("price", "85"),
        ("price (EUR)", "0.9"),
        ("price per kWh", "25"),
        ("Consumption (kWh)", "0.25"),
        ("price (agorot/kWh)", "0.9"),
    ],
)
def test_without_a_unit_it_is_refused_until_one_is_given(read, header, cell):
    with pytest.raises(InputError, match="give --unit"):
        read(header, cell)
    assert read(header, cell, "ct/kWh").series.values[0] == pytest.approx(float(cell) / 100)


@pytest.mark.parametrize(("unit", "cause"), [("ct/kWh", "states another unit"), ("EUR", "not money for an amount")])
def test_a_given_unit_must_make_sense(read, unit, cause):
    with pytest.raises(InputError, match=cause):
        read("Price [EUR/MWh]", unit=unit)


@pytest.mark.parametrize(
    ("unit", "price", "currency"),
    [("ORE/kWh", 0.125, "SEK"), ("SNT/kWh", 0.125, "EUR"), ("GBX/kWh", 0.125, "GBP"), ("MXN/MWh", 0.0125, "MXN")],
)
def test_three_capitals_are_a_currency_unless_they_name_hundredths(read, unit, price, currency):
    prices = read("price", unit=unit)
    assert (prices.series.values[0], prices.currencies[0]) == (pytest.approx(price), currency)


def test_cents_may_be_given_beside_a_column_of_currencies(read):
    prices = read("price;unit;currency", "12.5;kWh;EUR", "ct/kWh")
    assert prices.series.values[0] == pytest.approx(0.125) and prices.currencies == ("EUR",)


CENTS = {f"2025-06-14T{hour:02d}:00+02:00": 12.5 for hour in range(24)}
RECORDS = [{"hour": hour, "price": price} for hour, price in CENTS.items()]


@pytest.mark.parametrize(
    "message",
    [
        {"unit": "kWh", "currency": "DKK", "use_cent": True, "raw_today": RECORDS},
        [{"state": "0.1", "last_changed": "2025-06-14T00:00Z", "attributes": {"unit": "ct/kWh", "prices": RECORDS}}],
        {"unit_of_measurement": "ct/kWh", **CENTS},
    ],
)
def test_prices_and_their_unit_are_found_among_attributes(tmp_path, message):
    (tmp_path / "prices.json").write_text(json.dumps(message))
    assert read_prices(tmp_path / "prices.json", Reading()).series.values == pytest.approx([0.125] * 24)


def test_of_two_auctions_the_first_is_used(run, tmp_path):
    rows = [
        f"18/11/2025 0{hour}:00:00 - 18/11/2025 0{hour + 1}:00:00,BZN|DE-LU,Sequence {auction},{10 * auction + hour},"
        for hour in range(3)
        for auction in (2, 1)
    ]
    header = "MTU (CET/CEST),Area,Sequence,Day-ahead Price (EUR/MWh),Intraday Price (EUR/MWh)"
    (tmp_path / "de.csv").write_text("\n".join([header, *rows]))
    result = json.loads(run("bench", "inspect", "de.csv", "--prices", "--json").stdout)
    assert (result["sum"], result["unit"], result["start"]) == (
        pytest.approx(0.033),
        "EUR/kWh",
        "2025-11-18T00:00:00+01:00",
    )
