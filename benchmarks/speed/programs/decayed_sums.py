"""The features that the Redis app makes of a payment's decayed sums."""

HALF_LIVES = (3_600, 6 * 3_600, 2 * 86_400, 16 * 86_400)
SUM_COUNT = 4  # for a key and a half-life: records, amounts, known outcomes and positives


def model_inputs(numbers: list[float], sums: list[float]) -> list[float]:
    """The `numbers`, of which the first is the amount, and four features for each key and half-life."""
    inputs = list(numbers)
    for start in range(0, len(sums), SUM_COUNT):
        count, total, known, positives = sums[start : start + SUM_COUNT]
        over_mean = numbers[0] * (count + 0.01) / (total + 0.01 * numbers[0])
        inputs += (count, over_mean, positives, positives / (known + 0.01))
    return inputs
