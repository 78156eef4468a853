"""Made-up loans, and the calls of the main job."""

import numpy as np
import polars as pl

RECORD = {"amount": 900, "purpose": "car"}


def loans(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    amount = np.round(random.lognormal(7, 0.8, rows), 2)
    purpose = random.choice(["car", "house", "holiday", "study"], rows)
    logit = -2.9 + 1.3 * (np.log(amount) - 7) + 1.4 * (purpose == "holiday")
    defaulted = (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)
    amount[random.random(rows) < 0.03] = np.nan
    return pl.DataFrame({"amount": amount, "purpose": purpose, "defaulted": defaulted}, nan_to_null=True)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def problem(response, status, code=None):
    body = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status and body["detail"]
    assert code in (None, body["code"]), body
    return body


def upload(api, name, frame):
    return ok(api.put(f"/v1/datasets/{name}", content=frame.write_csv()), 201)


def train(api, name, **settings):
    return ok(api.post(f"/v1/models/{name}/versions?wait=true", json=settings), 201)


def score(api, policy, records, query=""):
    return ok(api.post(f"/v1/policies/{policy}/score{query}", json={"records": records}))


def main_job(api):
    upload(api, "loans", loans())
    train(api, "loans", dataset="loans", target="defaulted", effort="fast")
    return ok(api.put("/v1/policies/loans", json={"model": "loans", "costs": {"ratio": 20}, "prior": 0.02}), 201)


def put(api, name, **policy):
    return ok(api.put(f"/v1/policies/{name}", json=policy), 201)
