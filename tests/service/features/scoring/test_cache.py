import asyncio

import pytest

from breakeven_service.features.scoring.cache import PolicyCache
from tests.support.loans import ok


@pytest.fixture
def database(shared):
    with shared.database() as database:
        yield database


def test_policies_share_a_model_and_the_least_used_leaves_a_full_cache(api, database, name):
    a, b, c = names = [name + letter for letter in "abc"]
    for each in names:
        ok(api.put(f"/v1/policies/{each}", json={"model": "loans", "costs": {"ratio": 3}}), 201)

    async def fill():
        roomy = PolicyCache(database, max_bytes=2**30)
        first, same, second = await asyncio.gather(roomy.load(a, 1), roomy.load(a, 1), roomy.load(b, 1))
        assert first is same and first.decider.scorer is second.decider.scorer
        tight = PolicyCache(database, max_bytes=roomy.size_bytes())
        for each in (a, b):
            await tight.load(each, 1)
        assert tight.get(a, 1) and not tight.get(a, 2)
        await tight.load(c, 1)
        assert [bool(tight.get(each, 1)) for each in names] == [True, False, True]

    asyncio.run(fill())
