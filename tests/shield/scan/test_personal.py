import pytest

from codeagent_jupyter.shield.scan import Scanner


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("email", "first.last+tag@mail.example.org"),
        ("phone", "+44 20 7946 0958"),
        ("phone", "+33 6 39 98 12 34"),
        ("phone", "(202) 555-0143"),
        ("phone", "202.555.0143"),
        ("phone", "13800138000"),
        ("card", "4111 1111 1111 1111"),
        ("card", "378282246310005"),
        ("iban", "GB82 WEST 1234 5698 7654 32"),
        ("iban", "DE89370400440532013000"),
        ("national id", "078-05-1120"),
        ("national id", "11010519491231002X"),
        ("national id", "943 476 5919"),
        ("national id", "AB 12 34 56 C"),
        ("national id", "111.444.777-35"),
        ("secret", "sk-" + "a1B2" * 8),
        ("secret", "ghp_" + "a1B2" * 9),
        ("secret", "AKIA" + "A1B2" * 4),
        ("secret", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
    ],
)
def test_personal_data_is_removed_without_being_registered(kind, value):
    assert Scanner([]).scan(f"Use {value}, please.", "prose").text == f"Use [withheld: {kind}], please."


def test_a_private_key_loses_its_body():
    text = "-----BEGIN " + "PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----"
    assert Scanner([]).scan(text.format("a1B2" * 16)).text == text.format("[withheld: secret]")


@pytest.mark.parametrize("text", ["DB_PASSWORD='{}'", "postgresql://app:{}@db/study"])
def test_a_password_is_known_by_where_it_stands(text):
    assert Scanner([]).scan(text.format("tr0ub4dor3"), "prose").text == text.format("[withheld: secret]")


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",
        "GB82 WEST 1234 5698 7654 33",
        "110105194912310021",
        "943 476 5918",
        "0.4111111111111111",
        "1700000000000000000",
        "2024-01-15 10:30:00+01:00",
        "sk-learn-compatible-estimator-api",
        "logo@2x.png",
    ],
)
def test_a_failed_checksum_or_a_lookalike_passes(text):
    assert Scanner([]).scan(text, "prose").findings == ()


def test_the_users_patterns_and_scanners_apply():
    def tail(text):
        return [(text.index("ward"), text.index("ward") + 6)] if "ward" in text else []

    scanner = Scanner([], patterns=[r"STUDY-\d+", "withheld|x*"], scanners=[tail])
    assert scanner.scan("STUDY-12 in ward 9", "prose").text == "[withheld: pattern] in [withheld: scanner]"


def test_a_scanner_that_fails_lets_nothing_through():
    with pytest.raises(ZeroDivisionError):
        Scanner([], scanners=[lambda text: 1 / 0]).scan("anything", "prose")
