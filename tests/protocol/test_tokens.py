from datetime import date

import pytest

from protocol.errors import DataError
from protocol.service import Service, read_services
from protocol.tokens import tokens
from protocol.words import plain_text, words


def test_an_sd_gives_attributes_buckets_cells_and_words():
    service = Service(
        "a", "Night Bus", category="Public  Transport", ads=False, price=0, updated=date(2018, 1, 15),
        latitude=0.001, longitude=0.01, attributes={"city": ("Cork",), "price": "low"},
    )  # fmt: skip
    assert set(tokens(service)) == {
        *("category=public transport", "ads=false", "city=cork", "attributes.price=low", "price=0", "updated=18"),
        *("#street=0,2", "#district=0,0", "#region=0,0", "#word=night", "#word=bus", "#word=public", "#word=transport"),
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Café STRASSE, Straße!", ["cafe", "strasse", "strasse"]),
        ("Мой край", ["мой", "край"]),
        ("हिन्दी समाचार", ["हिन्दी", "समाचार"]),
        ("東京の薬局 app", ["東京", "京の", "の薬", "薬局", "app"]),
        ("약국 찾기", ["약국", "찾기"]),
        ("صيدلية ❤️", ["صيدلية"]),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected


def test_html_goes_and_its_text_stays():
    html = '<p>Fish &amp; <b>chips</b></p><script>alert("<x>")</script><a href="u">1 < 2 > 0</a><br/>end'
    assert plain_text(html) == "Fish & chips\n1 < 2 > 0\nend"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_sd_file_skips_and_names_bad_lines(tmp_path, encoding):
    path = tmp_path / "new.jsonl"
    path.write_text('{"item": "é", "later": 1}\r\n\r\n{"item": "b", "latitude": 1}\n{"item": "c\\n"}', encoding)
    services, complaints = read_services(path)
    assert services == [Service("é")]
    assert [text.split(":")[0] for text in complaints] == ["new.jsonl, line 3", "new.jsonl, line 4"]


def test_a_file_with_no_sd_is_refused(tmp_path):
    (tmp_path / "items.csv").write_text("item\na\n")
    with pytest.raises(DataError, match="server_train describe"):
        read_services(tmp_path / "items.csv")
