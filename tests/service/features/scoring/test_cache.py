import asyncio

import pytest

from breakeven_service.db.revision_ids import RevisionId
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.scoring.cache import PolicyCache
from tests.support.loans import ok


@pytest.fixture
def database(shared):
    with shared.database() as database:
        yield database


def test_policies_share_a_model_and_the_least_used_leaves_a_full_cache(api, database, name):
    names = [name + letter for letter in "abc"]
    for each in names:
        ok(api.put(f"/v1/policies/{each}", json={"model": "loans", "costs": {"ratio": 3}}), 201)
    with database.read() as session:
        a, b, c = (RevisionId.of(find_revision(session, each)) for each in names)

    async def fill():
        roomy = PolicyCache(database, max_bytes=2**30)
        first, same, second = await asyncio.gather(roomy.load(a), roomy.load(a), roomy.load(b))
        assert first is same and first.decider.scorer is second.decider.scorer
        tight = PolicyCache(database, max_bytes=roomy.size_bytes())
        for each in (a, b):
            await tight.load(each)
        assert tight.get(a) and not tight.get(a._replace(created_at=b.created_at))
        await tight.load(c)
        assert [bool(tight.get(each)) for each in (a, b, c)] == [True, False, True]

    asyncio.run(fill())
