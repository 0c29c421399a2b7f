from kit.client.digests import DigestMemory


def test_a_new_outcome_drops_those_that_have_expired(clock):
    memory = DigestMemory(clock, lifetime=60)
    for key in ("old", "recent", "new"):
        memory.note(key, "outcome")
        clock.advance(40)

    assert list(memory._digests) == ["recent", "new"]
