"""`start --from`, on files as people save them."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pytest

TABLE = [
    ["Key", "Customer Name", "TOTAL", "paid", "tags", "Address.City", "address.zip", "extras.gifts"],
    ["007", 'Zoë "Z", Jr; 李\nline two', "19.90", "TRUE", "a, b", "Oslo", "0150", "2"],
    ["8", "Bob", "", "no", '["x,y"]', "", "", ""],
]
OBJECTS = [
    {
        "key": "007",
        "customer_name": 'Zoë "Z", Jr; 李\nline two',
        "total": "19.90",
        "paid": True,
        "tags": ["a", "b"],
        "address": {"city": "Oslo", "zip": "0150"},
        "extras": {"gifts": 2},
    },
    {"key": "8", "customer_name": "Bob", "total": "0", "paid": False, "tags": ["x,y"], "address": None, "extras": {}},
]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def column(name, *cells):
    return as_csv([["client", name], *(["Ada", cell] for cell in cells)]).encode()


def workbook():
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return saved.getvalue()


SAVED = {
    "commas": as_csv(TABLE).encode(),
    "semicolons-bom": as_csv(TABLE, ";").encode("utf-8-sig"),
    "tabs-utf-16": as_csv(TABLE, "\t").encode("utf-16"),
    "excel-hint": ("sep=;\r\n" + as_csv(TABLE, ";")).encode(),
    "empty-cells": as_csv([[""] * 9, *([*row, ""] for row in TABLE), [], [""] * 9]).encode(),
    "joined-files": as_csv([*TABLE[:2], TABLE[0], TABLE[2]]).encode(),
    "array": json.dumps(OBJECTS).encode(),
    "indented-array-utf-16": json.dumps(OBJECTS, indent=2, ensure_ascii=False).encode("utf-16"),
    "indented-objects": "\n".join(json.dumps(one, indent=2) for one in OBJECTS).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_instances(cli, form):
    Path("saved").write_bytes(SAVED[form])
    assert cli.json("start orders.py --from saved")["started"] == 2
    assert cli.json("start orders.py --from -", stdin=SAVED[form])["existing"] == 2
    found = [one["fields"] | {"key": one["key"]} for one in cli.json("list")]
    assert [{name: one[name] for name in OBJECTS[0]} for one in found] == OBJECTS


@pytest.mark.parametrize(
    ("name", "cells", "options", "expected"),
    [
        ("total", ["2.000", "19.90"], "", ["2.000", "19.90"]),
        ("total", ["2.000", "19,90", "\u22121\u202f234,5"], "", ["2000", "19.90", "-1234.5"]),
        ("total", ["1,234", "12,34,567.5", "0.125"], "", ["1234", "1234567.5", "0.125"]),
        ("total", ["(19.90)", "5-"], "", ["-19.90", "-5"]),
        ("total", ["1,234"], "--decimal ,", ["1.234"]),
        ("count", ["1,234", "7"], "--decimal .", [1234, 7]),
        ("due", ["03/04/2027", "25/4/2027"], "", ["2027-04-03", "2027-04-25"]),
        ("due", ["03/04/2027"], "--dates mdy", ["2027-03-04"]),
        ("due", ["4 Mar 2027", "March 4, 2027", "2027/3/4", "2027-03-04 00:00:00"], "", ["2027-03-04"] * 4),
        ("placed", ["2027-03-04 09:00:00+01:00"], "", ["2027-03-04T09:00:00+01:00"]),
        ("placed", ["7/24/2027 1:30 PM"], "--timezone Europe/Oslo", ["2027-07-24T13:30:00+02:00"]),
        ("opens", ["9:30", "12:05 am"], "", ["09:30:00", "00:05:00"]),
        ("tags", ["Doe, J; Roe, K", "a\nb;c"], "", [["Doe, J", "Roe, K"], ["a", "b;c"]]),
        ("weights", ["1,5; 2", "3, 4"], "", [[1.5, 2], [3, 4]]),
    ],
)
def test_a_column_is_read_in_its_own_notation(cli, name, cells, options, expected):
    cli(f"start orders.py --from - {options}", stdin=column(name, *cells))
    assert [one["fields"][name] for one in cli.json("list")] == expected


MANY = ["1"] * 600  # more than one commit holds
REFUSED = {
    "point": (column("total", *MANY, "2.000", "3.000"), "ambiguous-value", "line 602"),
    "comma": (column("count", "1,234"), "ambiguous-value", "--decimal"),
    "mixed-numbers": (column("total", "1.5", "2,5"), "ambiguous-value", "line 3"),
    "date": (column("due", "03/04/2027"), "ambiguous-value", "--dates"),
    "mixed-dates": (column("due", "25/04/2027", "04/25/2027"), "ambiguous-value", "--dates"),
    "short-year": (column("due", "25/04/27"), "ambiguous-value", "25/04/27"),
    "no-zone": (column("placed", "2027-03-04 09:00"), "ambiguous-value", "--timezone"),
    "list-or-number": (column("weights", "1,5"), "ambiguous-value", "1,5"),
    "title": (b"Orders for March,,\n\n" + SAVED["commas"], "wrong-header", "line 3"),
    "title-that-is-a-field": (b"Total\n" + SAVED["semicolons-bom"][3:], "wrong-header", "line 2"),
    "unknown-column": (column("totl", "1"), "wrong-header", "'total'"),
    "repeated-column": (column("Customer name", "x"), "wrong-header", "customer_name"),
    "whole-and-part": (b"client,address,address.city\n", "wrong-header", "address.city"),
    "missing-column": (b"total,paid\n1,yes\n", "wrong-header", "customer_name"),
    "no-header": (b"Ada,1\nBob,2\n", "wrong-format", "'Ada'"),
    "open-quote": (column("total", *MANY) + b'"Bob,1\nEve,2\n', "wrong-format", "line 602"),
    "comment-above-json": (b"// March\n" + SAVED["array"], "wrong-format", "line 2"),
    "utf-16-without-mark": (as_csv(TABLE).encode("utf-16-le"), "wrong-encoding", "--encoding"),
    "xlsx": (workbook(), "wrong-format", ".xlsx"),
    "cp1252": (column("total", *MANY) + b"Zo\xeb,1\n", "wrong-encoding", "602"),
    "cut-utf-16": (SAVED["tabs-utf-16"][:-1], "wrong-encoding", "utf-16"),
    "cut-array": (json.dumps([{"client": "a"}] * 600, indent=0).encode()[:-2], "wrong-format", "line 1801"),
    "two-arrays": (SAVED["array"] * 2, "wrong-format", "line 1"),
    "huge-item": (b'[{"client": "' + b"x" * 13 * 2**20 + b'"}]', "wrong-format", "4 MiB"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_fault_of_the_whole_file_is_one_error_and_starts_nothing(cli, fault):
    saved, code, named = REFUSED[fault]
    error = cli.json("start orders.py --from -", 2, stdin=saved)["error"]
    assert error["code"] == code
    assert named in error["message"]
    assert not Path("stagework.db").exists()


def test_options_name_the_encoding_the_key_and_columns_to_leave_out(cli):
    saved = "Order No;Client;Notes\n41;Zoë;x\n".encode("cp1252")
    cli("start orders.py count=3 --from - --encoding cp1252 --key-field 'order no' --ignore notes", stdin=saved)
    [order] = cli.json("list")
    assert (order["key"], order["fields"]["customer_name"], order["fields"]["count"]) == ("41", "Zoë", 3)


def test_the_key_can_be_a_field_named_by_its_heading(cli):
    cli("start orders.py --from - --key-field 'Customer Name'", stdin=b"Customer Name\nAda\n")
    assert [(one["key"], one["fields"]["customer_name"]) for one in cli.json("list")] == [("Ada", "Ada")]


def test_bad_rows_are_reported_by_the_line_that_they_start_on(cli):
    saved = b'client,placed\n"two\nlines",\nDoe, J,2027-01-01\nshort\nx,soon\nx,2027-10-31 02:30\nTotal,\nSum,\n'
    report = cli.json("start orders.py --from - --timezone Europe/Oslo", 1, stdin=saved)
    assert (report["started"], [error["line"] for error in report["errors"]]) == (2, [4, 5, 6, 7, 9])


def test_an_array_longer_than_the_reading_window_reports_bad_items_by_number(cli):
    items = [json.dumps({"client": f"n{n}"}) for n in range(5)]
    items[1:3] = ["7", '{"client": "a", "client": "b"}']
    saved = "[" + ("," + " " * 3 * 2**20).join(items) + "]"
    report = cli.json("start orders.py --from -", 1, stdin=saved.encode())
    assert (report["started"], [error["item"] for error in report["errors"]]) == (3, [2, 3])
