"""Tables in the shapes that meter portals, loggers and exchanges export them. All values are made up."""

import gzip
import json
import resource
import subprocess
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from hil_tests.wired.processes import command
from stoker.errors import InputError
from stoker.series.table import Reading, TimeTable
from stoker_lab.forecasting.meters import Sources, read_meters

BRUSSELS = ZoneInfo("Europe/Brussels")
HOURS = [datetime(2025, 1, 15, tzinfo=UTC) + timedelta(hours=hour) for hour in range(4)]
VALUES = [1.5, 2.5, 3.5, 2.0]


@pytest.fixture
def table(tmp_path):
    def table(*lines, **options):
        (tmp_path / "export.csv").write_text("\n".join(lines))
        return TimeTable(tmp_path / "export.csv", Reading(**options))

    return table


def rows(form, times=HOURS, values=VALUES):
    """In the form, `t` is the start, `end` the end, `v` the value and `n` the row's number from 0."""
    return [
        form.format(
            t=time, end=time + timedelta(hours=1), v=value, n=n, unix=int(time.timestamp()), serial=45672 + n / 24
        )
        for n, (time, value) in enumerate(zip(times, values, strict=True))
    ]


def assert_the_four_hours(series):
    assert series.values.tolist() == VALUES and series.utc_s.tolist() == [time.timestamp() for time in HOURS]


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("start,kWh", "{unix},{v}"),
        ("from;kWh", "{serial:.8f};{v}"),
        ("end_timestamp,start_timestamp,kWh", "{unix}999,{unix}000,{v}"),
        ("date,kWh", "{t:%Y%m%d%H},{v}"),
        ("MESS_DATUM;kWh", "{t:%Y%m%d%H%M};{v}"),
        ("Date,Hour,kWh", "{t:%Y%m%d},{n},{v}"),
        ("Date;Time;kWh", "45672;{t:%H:%M};{v}"),
        ("Date;Hours;kWh", "{t:%d-%m-%Y};{t:%H} - {end:%H};{v}"),
        ("Date;Hours;kWh", "{t:%d-%m-%Y};{t:%H}-{end:%H};{v}"),
        ("time,kWh", "{t:%Y-%m-%d %H:%M}-{end:%H:%M},{v}"),
        ("Period end,Period start,kWh", "{end:%F %T},{t:%F %T},{v}"),
        ("Datum;Bis;Von;kWh", "{t:%d.%m.%Y};{end:%H:%M};{t:%H:%M};{v}"),
        *((f"{name};kWh", "{end:%F %T};{v}") for name in ("Endzeit", "enddate", "ToDate", "Sluttid", "Data do")),
        ("Time (converted to UTC);kWh", "{t:%F %R};{v}"),
        ("End date;Time;kWh", "{end:%F;%R};{v}"),
        ("Zeitraum bis;kWh", "{t:%d.%m.%Y %R} bis {end:%R};{v}"),
        ("Periode;kWh", "{t:%d.%m.%Y %R}-{end:%d.%m.%Y %R};{v}"),
        ("Aika;kWh", "{t:%d.%m.%Y} klo {t:%H.%M};{v}"),
        ("Fecha;kWh", "15-ene-2025 {t:%R};{v}"),
        ("Vuosi;Kuukausi;Päivä;Tunti;kWh", "{t:%Y;%m;%d;%H};{v}"),
        ("Date;Local time;UTC time;kWh", "{t:%F;%R};23:{n}0;{v}"),
        ("Interval ending,kWh", "{end:%F %T},{v}"),
        ("end_time,kWh", "{end:%FT%TZ},{v}"),
        ("Date,Hour Ending,kWh", "{t:%F},{end:%H},{v}"),
        ("Point;Nature;Debut;Unite\n0000;Courbe;15/01/2025;W\nHorodate;kWh", "{t:%FT%TZ};{v}"),
        ("Meter;Flat 7\nDate;kWh", "{t:%F %T};{v}"),
        (
            "sep=;\nVersion 1|Tool SE\n\n;SN: 21;SN: 21\n;21;21\n"
            ";kWh total;Power\n;Counter;Analog\ndd.MM.yyyy HH:mm;kWh;kW",
            "{t:%d.%m.%Y %H:%M};{v};0",
        ),
        ("#group,false,false,true,false\n#default,_result,,,\n,result,table,_time,kWh", ",,0,{t:%FT%TZ},{v}"),
        ("MTU (UTC),Area,kWh", "{t:%d/%m/%Y %T} - {end:%d/%m/%Y %T},BZN|DK2,{v}"),
        ("time,Area,kWh", "{unix},BZN|DK2,{v}"),
    ],
)
def test_forms_of_times_and_headers(table, header, form):
    read = table(header, *rows(form))
    assert_the_four_hours(read.series("kWh*"))
    assert not any("time" in name for name in read.names)


@pytest.mark.parametrize(
    ("header", "form", "hours_ahead"),
    [
        ("HourDK;HourUTC;kWh", "{end:%F %R};{t:%F %R};{v}", 0),
        ("utc_timestamp;kWh", "{t:%F %R};{v}", 0),
        ("Delivery Start (CET);kWh", "{t:%F %R};{v}", 1),
        ("Date;Time (EET);kWh", "{t:%F};{t:%R};{v}", 2),
        ("Time (GMT+03:00);kWh", "{t:%F %R};{v}", 3),
        ("Time [America/New_York];kWh", "{t:%F %R};{v}", -5),
        ("Time zone: Europe/Berlin\ntime;kWh", "{t:%F %R};{v}", 1),
        ("DATETIMEUTC;kWh", "{t:%F %R};{v}", 0),
        ("UTCTime;kWh", "{t:%F %R};{v}", 0),
        ("time;kWh", "{t:%F %R} BST;{v}", 1),
        ("time;kWh", "{t:%FT%R}+01:00[Europe/Berlin];{v}", 1),
        ("time;UTC offset;kWh", "{t:%F %R};+02:00;{v}", 2),
        ("latitude,utc_offset_seconds,timezone\n52.5,3600,Europe/Berlin\ntime,kWh", "{t:%FT%R},{v}", 1),
        ("time;timezone;kWh", "{t:%F %R};EST;{v}", -5),
    ],
)
def test_a_zone_that_the_file_states_comes_before_the_sites(table, header, form, hours_ahead):
    written = [time + timedelta(hours=hours_ahead) for time in HOURS]
    assert_the_four_hours(table(header, *rows(form, written), zone=ZoneInfo("Asia/Tokyo")).series("kWh"))


def test_times_that_end_their_periods_without_saying_so_take_an_option(table):
    assert_the_four_hours(table("time,kWh", *rows("{end:%F %R},{v}"), period_end=True).series("kWh"))


@pytest.mark.parametrize("day", [(2025, 3, 29), (2025, 10, 25)])
@pytest.mark.parametrize("clock_of", ["start", "end"])
def test_ends_of_periods_pass_through_a_change_of_the_clocks(table, day, clock_of):
    starts = [datetime(*day, 22, tzinfo=UTC) + timedelta(minutes=15 * step) for step in range(24)]
    quarter, lines = timedelta(minutes=15), []
    for step, start in enumerate(starts):
        end = start.astimezone(BRUSSELS) + quarter if clock_of == "start" else (start + quarter).astimezone(BRUSSELS)
        lines.append(f"{end:%F %R},{step % 5}")
    series = table("until,kWh", *lines, zone=BRUSSELS).series("kWh")
    assert [series.moment(step) for step in range(24)] == [start.astimezone(BRUSSELS).isoformat() for start in starts]


@pytest.mark.parametrize("zones", [("GMT", "BST"), ("UTC+00:00", "UTC+01:00")])
def test_a_column_of_zones_may_change_with_the_clocks(table, zones):
    series = table("time,tz,kWh", f"2025-03-30 00:00,{zones[0]},1", f"2025-03-30 02:00,{zones[1]},2").series("kWh")
    assert np.diff(series.utc_s) == [3600]


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Van (datum);Van (tijdstip);Tot (datum);Tot (tijdstip);kWh", "{t:%F;%T};{end:%F;%T};{v}"),
        ("Date;End time;kWh", "{t:%F};{end:%R};{v}"),
        ("Date;Time;kWh", "{t:%F};{end:%R};{v}"),
    ],
)
def test_a_days_last_period_stays_in_that_day(table, header, form):
    hours = [HOURS[0] + timedelta(hours=hour) for hour in range(24)]
    series = table(header, *rows(form, hours, [1] * 23 + [2])).series("kWh")
    assert series.utc_s.tolist() == [hour.timestamp() for hour in hours] and series.values[-1] == 2


@pytest.mark.parametrize(("day", "hours", "form"), [("03-30", 23, "{}"), ("10-26", 25, "{}"), ("10-26", 25, "{}:00")])
def test_numbered_hours_count_on_through_a_change_of_the_clocks(table, day, hours, form):
    lines = [f"2025-{day};{form.format(hour + 1)};1" for hour in range(hours)]
    series = table("Fecha;Hora;kWh", *lines, zone=BRUSSELS).series("kWh")
    assert set(np.diff(series.utc_s)) == {3600} and "T23:00" in series.moment(-1)


def test_a_short_header_blames_commas_only_where_they_separate(table):
    with pytest.raises(InputError, match="give each column a name"):
        table("MARGINALPDBC;", *rows("{t:%Y;%m;%d};{n};{v};"))


def test_numbered_periods_count_on_through_a_change_of_the_clocks(table):
    lines = [f"2025-10-{day},{period},1" for day, count in ((26, 50), (27, 48)) for period in range(1, count + 1)]
    series = table("Date,Settlement Period,kWh", *lines, zone=BRUSSELS).series("kWh")
    assert set(np.diff(series.utc_s)) == {1800} and series.moment(-1) == "2025-10-27T23:30:00+01:00"


@pytest.mark.parametrize(
    "labels",
    [
        [f"{hour:02d}:00-{(hour + 1) % 24:02d}:00" for hour in range(24)],
        [f"{hour}:00" for hour in range(24)],
        [f"{(hour + 1) % 24:02d}:00" for hour in range(24)],
        [f"H{hour + 1:02d}" for hour in range(24)],
        [str(hour + 1) for hour in range(24)],
    ],
)
def test_a_day_in_each_row(table, labels):
    days = [
        ";".join([f"{15 + day}/01/2025", *(str((24 * day + hour) % 7) for hour in range(24)), "99"]) for day in (0, 1)
    ]
    read = table(";".join(["Date", *labels, "Total"]), *days)
    series = read.series(*read.names)
    assert series.values.tolist() == [hour % 7 for hour in range(48)]
    assert series.utc_s.tolist() == [HOURS[0].timestamp() + 3600 * hour for hour in range(48)]


@pytest.mark.parametrize("key", ["Register", "Type", "EAN", "Channel", "_field", "Grootheid"])
@pytest.mark.parametrize("labels", [("room", "outdoor"), ("1", "2")])
@pytest.mark.parametrize("late_s", [0, 2])
@pytest.mark.parametrize("interleaved", [False, True])
def test_a_long_table_gives_a_series_for_each_key(table, key, labels, late_s, interleaved):
    late = [time + timedelta(seconds=late_s) for time in HOURS]
    lines = rows(f"{{t:%F %T}};{labels[0]};{{v}}") + rows(f"{{t:%F %T}};{labels[1]};{{v}}", late, [9.5] * 4)
    read = table(f"time;{key};value", *(sorted(lines) if interleaved else lines))
    assert sorted(read.names) == sorted(labels)
    assert_the_four_hours(read.series(labels[0]))


def test_remarks_on_the_rows_do_not_split_a_series(table):
    random, times = np.random.default_rng(0), [HOURS[0] + timedelta(hours=hour) for hour in range(400)]
    lines = [
        f"{time:%F %T},{time:%a},{random.choice(['N', 'E', 'W'])},{'peak' if time.hour > 7 else 'low'},1"
        for time in times
    ]
    assert table("time,weekday,wind,Type,kWh", *lines).names == ["kWh"]


def test_registers_that_take_turns_join_and_keep_their_unit(table):
    lines = [
        f"{time:%F %R};{way} {'Night' if time.hour < 2 else 'Day'};{value};Wh"
        for time, value in zip(HOURS, VALUES, strict=True)
        for way in ("Offtake", "Injection")
    ]
    read = table("From;Register;Volume;Unit", *lines)
    assert_the_four_hours(series := read.series("Offtake*"))
    assert series.unit == "Wh"
    with pytest.raises(InputError, match="names several"):
        read.series("*Day")


def test_rows_that_no_column_tells_apart_do_not_blame_the_clocks(table):
    with pytest.raises(InputError, match="no column tells the two apart"):
        table("time,kWh", "2025-01-15 12:00,1", "2025-01-15 12:00,2").series("kWh")


@pytest.mark.parametrize("header", ["MTU (CET/CEST)", "Period"])
def test_a_single_day_of_intervals_is_never_ambiguous(table, header):
    for day in (datetime(2025, month, day, tzinfo=UTC) for month in (1, 2, 12) for day in (1, 2, 5, 12)):
        hours = [day + timedelta(hours=hour) for hour in range(24)]
        series = table(f"{header},kWh", *rows("{t:%d/%m/%Y %T} - {end:%d/%m/%Y %T},{v}", hours, [1] * 24)).series("kWh")
        assert series.wall_s[0] == day.timestamp()


@pytest.mark.parametrize(
    ("header", "cell", "minutes"),
    [
        ("Heat (Wh)", "1000", 30),
        ("Heat [W]", "2000", 30),
        ("heat_w", "2000", 15),
        ("heatMWh", "0.002", 60),
        ("Heat\n-,GJ", "0.0072", 60),
        ("Heat", "500 Wh", 15),
        ("Heat,Unit", "2000,W", 15),
        ("Point,Debut,Unite|7,15/01/2025,W|Valeur", "2000", 30),
        ("Point,Debut,Unite,Pas|7,15/01/2025,W,|Valeur", "2000", 30),
        ("Heat (net),Unit", "0.002,MWh", 60),
        ("Read Value,Read Type", "2,Active Import Interval (kW)", 30),
        ("Määrä,Yksikkötyyppi", "1000,Wh", 30),
        ("Heat,Status", "1,W", 30),
        ("Unit: Wh|Heat", "1000", 30),
        ("Heat", "1", 30),
    ],
)
def test_a_meter_is_read_in_kwh_whatever_its_unit(tmp_path, header, cell, minutes):
    *titles, header = header.split("|")
    lines = [f"{HOURS[0] + timedelta(minutes=step):%F %R},{cell}" for step in range(0, 240, minutes)]
    (tmp_path / "meter.csv").write_text("\n".join([*titles, f"time,{header}", *lines]))
    (meter,) = read_meters(Sources([tmp_path / "meter.csv"]))
    assert meter.history["heat_kwh"] == pytest.approx([2] * 4)


def in_memory(megabytes, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)

    return subprocess.run(command(*arguments), capture_output=True, text=True, preexec_fn=limit, timeout=120)


@pytest.mark.parametrize(
    ("line", "count", "cause"),
    [
        (b"2025-01-15" + b",1" * 2000 + b"\n", 26_000, "50,000,000 cells"),
        (b"2025-01-15,1\n" * 1000, 6000, "5,000,000 rows"),
        (b"2025-01-15" + b",1" * 6000 + b"\n", 3, "5,000 columns"),
        (b"1," * 10**6, 40, "a line is longer"),
    ],
    ids=["cells", "rows", "columns", "line"],
)
def test_a_small_archive_past_a_limit_is_refused_in_little_memory(tmp_path, line, count, cause):
    with gzip.open(tmp_path / "large.csv.gz", "wb", 1) as file:
        file.writelines([line] * count)
    done = in_memory(1000, "bench", "inspect", tmp_path / "large.csv.gz")
    assert done.returncode == 2 and cause in done.stderr


def test_inspect_lists_the_series_of_a_long_table(run, tmp_path):
    (tmp_path / "long.csv").write_text(
        "\n".join(["_time,_value,_field", *rows("{t:%FT%TZ},{v},a"), *rows("{t:%FT%TZ},1,b")])
    )
    assert json.loads(run("bench", "inspect", "long.csv", "--json").stdout)["columns"] == "a, b"
