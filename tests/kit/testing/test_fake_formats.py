"""The fake accepts the same strings as the real API server for each format, and for patterns with flags."""

import pytest

from kit.runtime import InvalidError
from tests.support.crd_twins import CrdTwins, record, version

UUID = "123e4567-e89b-{}2d3-{}456-426614174000"
# Each text is tried in each format.
TEXTS = [
    *("", " ", "*", "a", "ab", "A", "a-b", "ab-c", "a-", "-a", "a_b", "a.b", "a.bc", "a.b1", "a.b-c", "a.bc.", "a..bc"),
    *("my-app.example.com", "bücher.de", "1.com", "a+b", "a" * 63, "a" * 64, "a" * 64 + ".com", "ab." * 85 + "com"),
    *("1.2.3.4", "01.2.3.4", "1.2.3.256", "1.2.3", "1.2.3.4\n", "::", "::1", "::ffff:1.2.3.4", "::ffff:01.2.3.4"),
    *("fe80::1%eth0", "2001:db8::00001", "1::2::3", "10.0.0.1/8", "010.0.0.0/08", "10.0.0.0/33", "::/128", "::/129"),
    *("00:1a:2B:3c:4d:5e", "00-1a-2b-3c-4d-5e", "001a.2b3c.4d5e", "00:1a:2b:3c:4d", "00:1a-2b:3c:4d:5e"),
    *("001a2b3c4d5e", "507f1f77bcf86cd799439011", UUID.format(1, "a").replace("-", "").upper()),
    *(UUID.format(number, variant) for number in (3, 4, 5) for variant in "a1"),
    *("0321751043", "0321751044", "0-8044-2957-X", "978-0321751041", "978-0321751042"),
    *("4111 1111 1111 1111", "4111111111111112", "378282246310005", "123-45-6789", "123 45 6789", "123456789"),
    *("#fff", "FFFFFF", "#ffff", "rgb(0, 10,255)", "rgb(0,0,256)", "rgb(01,0,0)"),
    *("YQ==", "YWI=", "YWJj", "YQ", "YQ==\n", "-_-_", "+/+/"),
    *("2024-02-29", "2023-02-29", "0000-01-01", "2024-2-9", "20240229", "2024-02-29T23:59:59Z", "2024-02-29t01:02:03z"),
    *(
        "2024-13-01T00:00:00Z",
        "2024-01-01T24:00:00Z",
        "2024-01-01T00:00:60Z",
        "2024-01-01T00:00:00",
        "2024-01-01 00:00:00Z",
    ),
    *("2024-01-01T00:00:00.123456789+02:00", "2024-01-01T00:00:00,5Z", "2024-01-01T00:00:00+0200"),
    *("0", "5", "1h30m", "-1.5s", ".5ms", "1µs", "2d", "3 weeks", "1 Hour", "1y", "in 5 min or so", "P1D", "1h 5x"),
    *(
        "https://a.example:8080/b?c=%#d",
        "http://a:b/",
        "http://a b/",
        "http://a/b c",
        "http://a/%zz",
        "http://[::1]:80",
    ),
    *("http://u:p@a/", "http://", "http://a#b", "/path", "//a/b", "a/b", "mailto:a@b.c", "://a", "s3://bucket/key"),
    *("a@b", "a.b+c@d.example", "Ann <a@b.c>", '"A, B" <a@b.c>', "<a@b.c>", "a@", "@b", "a b@c", "a..b@c", "a@b@c"),
    *("a@b.c (Ann)", '"a b"@c', "a@b, c@d", " a@b ", "ä@b"),
]
CHECKED = (
    "bsonobjectid byte cidr creditcard date date-time datetime duration email hexcolor hostname ipv4 ipv6 isbn isbn10 "
    "isbn13 mac rgbcolor ssn uri uuid uuid3 uuid4 uuid5"
)
IGNORED = "password url uri-reference time regex int32 k8s-long-name k8s-short-name"


@pytest.mark.needs_kubernetes("1.34", "the version that the fake models")
def test_each_format_accepts_what_the_real_server_accepts(control_plane):
    names = f"{CHECKED} {IGNORED}".split()
    fields = {name: {"type": "array", "items": {"type": "string", "format": name}} for name in names}
    twins = CrdTwins(control_plane, version("v1", record(spec=record(**fields)), storage=True))

    def refused(side, name):
        try:
            side.client.create(side.new(twins.kind(), name, spec={name: TEXTS}))
        except InvalidError as error:
            return {(name, TEXTS[int(each["field"].partition("[")[2][:-1])]) for each in error.causes}
        return set()

    fake, real = ({each for name in names for each in refused(side, name)} for side in (twins.fake, twins.real))

    assert (sorted(fake - real), sorted(real - fake)) == ([], [])
    assert {name for name, _ in real} == set(CHECKED.split())
    assert all(any((name, text) not in real for text in TEXTS) for name in names)


def test_a_flag_inside_a_pattern_holds_until_its_group_ends(control_plane):
    patterns = {"a": "^(?i)(on|off)?$", "b": "^((?i)on|off)x$", "c": "^o(?i)n$|^offx$"}
    texts = ["ON", "oN", "OFFx", "OFFX", "no"]
    fields = {name: {"type": "array", "items": {"type": "string", "pattern": it}} for name, it in patterns.items()}
    twins = CrdTwins(control_plane, version("v1", record(spec=record(**fields)), storage=True))

    def accepted(side):
        with pytest.raises(InvalidError) as caught:
            side.client.create(side.new(twins.kind(), "a", spec=dict.fromkeys(patterns, texts)))
        refused = [each["field"] for each in caught.value.causes]
        return [[it for index, it in enumerate(texts) if f"spec.{name}[{index}]" not in refused] for name in patterns]

    assert twins.same(accepted) == [["ON", "oN"], ["OFFx"], ["oN", "OFFx", "OFFX"]]
