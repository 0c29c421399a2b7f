"""The cache of rendered specs changes no result."""

import json
import random
from types import MappingProxyType

import pytest

from controllers.sandbox import Inputs, RenderError, render_sandbox_pool
from controllers.sandbox.env import pool_spec
from controllers.sandbox.env.content_cache import MOST_LARGE, MOST_SMALL, SMALL_BYTES, cached_by_content
from tests.support.sandbox import HASH, env, member, pod, template, varied_inputs


def rendered(inputs):
    """As JSON, because Python takes `True`, `1` and `1.0` to be equal."""
    try:
        return json.dumps(render_sandbox_pool(inputs))
    except RenderError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(3))
def test_a_pool_is_the_same_with_and_without_the_cache(seed, mocker):
    cases = [Inputs(*each) for each in varied_inputs(random.Random(seed), 500)]

    cached = [rendered(each) for each in cases]

    mocker.patch("msgspec.json.encode", side_effect=refuse_inputs(pool_spec.msgspec.json.encode))
    assert cached == [rendered(each) for each in cases]
    assert 100 < sum(each.startswith("{") for each in cached) < len(cases)


def refuse_inputs(encode):
    """Inputs that cannot be encoded are rendered without the cache."""

    def refusing(value, **options):
        if isinstance(value, pool_spec.msgspec.Struct):
            raise TypeError
        return encode(value, **options)

    return refusing


def test_a_spec_is_hashed_once_for_all_envs_and_members_that_are_alike(mocker):
    hashing = mocker.spy(pool_spec, "revision_hash")
    body = template(template=pod(hostname="hashed-once"))

    for number in range(5):
        each = member(f"m{number}", number, config={"labels": {"number": str(number)}})
        render_sandbox_pool(Inputs(env(name=f"e{number}"), body, each))

    assert hashing.call_count == 1


def test_editing_a_pool_does_not_change_the_next_one():
    inputs = Inputs(env(), template(), member())
    before = rendered(inputs)

    render_sandbox_pool(inputs)["spec"]["template"]["spec"]["containers"][0].clear()

    assert rendered(inputs) == before


def test_a_template_that_is_edited_in_place_is_rendered_anew():
    inputs = Inputs(env(), template(), member())
    before = render_sandbox_pool(inputs).labels[HASH]

    inputs.template["spec"]["template"]["spec"]["hostname"] = "new"

    assert render_sandbox_pool(inputs).labels[HASH] != before


def test_a_mapping_that_is_no_dict_gives_the_same_hash_as_a_dict():
    bodies = [template(template=pod(nodeSelector=kind({"a": "b"}))) for kind in (dict, MappingProxyType)]

    one, other = (render_sandbox_pool(Inputs(env(), each, member())).labels[HASH] for each in bodies)

    assert one == other


@pytest.mark.parametrize(("size", "most"), [(SMALL_BYTES, MOST_SMALL), (SMALL_BYTES + 1, MOST_LARGE)])
def test_the_cache_keeps_only_its_latest_arguments(size, most):
    computed = []
    cached = cached_by_content(lambda data: computed.append(int(data)))

    for number in [*range(most + 1), 1, 0]:
        cached(b"%4d" % number + b" " * (size - 4))

    assert computed == [*range(most + 1), 0]
