"""Every type gives either a CRD that works or a TypeError with a path. `RANDOM_TYPES=20000` searches further."""

import os
import random
import re
import warnings

import msgspec
import pytest

from kit import Kind
from kit.objects import custom_resource_definition, deep_copy
from kit.objects.codec import encode
from kit.objects.crd.go_patterns import go_problem
from kit.runtime import InvalidError
from tests.kit.objects.crd.generated_types import Types

BATCH = 200
SEEDS = range(int(os.environ.get("RANDOM_TYPES", 400)) // BATCH)


def samples(seed):
    types = Types(random.Random(seed))
    while True:
        try:
            yield types.spec()
        except TypeError:
            continue  # Python itself cannot make it, such as a default that is a set of lists


def has_a_crd(spec):
    try:
        custom_resource_definition(Kind("a.example/v1", "A"), plural="as", spec=spec)
    except TypeError as error:
        message = str(error)
    else:
        return True
    assert re.match(r"spec(\.field_?\d\S*)?: ", message)
    assert message.startswith("spec.") or spec.__struct_config__.array_like
    return False


def required_fields(struct):
    return [field for field in msgspec.structs.fields(struct) if field.required]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_type_is_refused_by_path_or_its_values_and_defaults_are_stored_and_read_back(world, seed):
    tried = zip(range(BATCH), samples(seed), strict=False)
    accepted = {f"type{number}": sample for number, sample in tried if has_a_crd(sample.annotation)}
    assert BATCH / 2 < len(accepted) < BATCH
    # One CRD holds them all, since a CRD takes far longer to install than an object to create.
    whole = msgspec.defstruct("Whole", [(name, each.annotation | None, None) for name, each in accepted.items()])
    kind = Kind("generated.example/v1", f"Batch{seed}")
    world.install(custom_resource_definition(kind, plural=f"batch{seed}s", spec=whole))

    for attempt in range(3):
        values = {name: each.value() for name, each in accepted.items()}
        stored = world.create(kind, f"given-{attempt}", spec=values).spec_as(whole)
        for name, value in values.items():
            assert getattr(stored, name) == value

    without_nulls = {name: value for name, value in values.items() if b"null" not in encode(value)}
    applied = world.user.apply(kind.new("applied", namespace=world.namespace, spec=without_nulls)).object
    assert applied.spec_as(whole) == whole(**without_nulls)

    least = {
        name: {field.encode_name: getattr(value, field.name) for field in required_fields(value)}
        for name, value in values.items()
    }
    stored = world.create(kind, "defaulted", spec=least).spec_as(whole)
    for name, value in values.items():
        expected = type(value)(**{field.name: getattr(value, field.name) for field in required_fields(value)})
        for field in value.__struct_fields__:
            read, meant = getattr(getattr(stored, name), field), getattr(expected, field)
            assert read == meant or deep_copy(read) == deep_copy(meant)  # a default may be a list in place of a set


PIECES = (
    r"a b . ^ $ | ( ( ) ) ) (?: (?P<n> (?P<é> (?P=n) (?= (?! (?<= (?> (?# (?i) (?x) (?a) (?s: (?-i: [ [^ ] ] - * + ? "
    r"{2} {2,} {0,40} {30} {1001} { } \d \W \b \A \Z \1 \0 \101 \x41 \u0041 \é \. \\ \] \n"
)


@pytest.mark.cluster
@pytest.mark.parametrize("seed", SEEDS)
def test_a_pattern_is_refused_just_when_the_server_refuses_it(real, seed):
    choose, patterns = random.Random(seed), ["(a{30}){40}", "(a{30}|b){30}", "a{30}b{40}", "((a{2,}){30}b){30}"]
    while len(patterns) < 500:
        pattern = "".join(choose.choices(PIECES.split(), k=choose.randint(1, 7)))
        with warnings.catch_warnings(action="ignore"):
            try:
                patterns.append(re.compile(pattern).pattern)
            except re.error:
                continue
    crd = custom_resource_definition(Kind("generated.example/v1", "Pattern"), plural="patterns", spec=dict[str, str])
    fields = {f"p{number}": {"type": "string", "pattern": each} for number, each in enumerate(patterns)}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = {
        "type": "object",
        "properties": fields,
    }

    with pytest.raises(InvalidError) as caught:
        real.user.create(crd)

    refused = {patterns[int(re.search(r"\[p(\d+)\]", cause["field"])[1])] for cause in caught.value.causes}
    assert refused == {each for each in patterns if go_problem(each)}
