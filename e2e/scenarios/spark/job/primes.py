"""Counts the primes below 100,000 by last digit.

Each process pauses until the scenario lets it go on, so no check depends on how fast the machine is.
"""

import math
import operator
import time
from pathlib import Path

from pyspark import SparkContext


def pause():
    Path("/tmp/paused").touch()
    while not Path("/tmp/resume").exists():
        time.sleep(0.5)


def last_digits_of_primes(numbers):
    pause()
    for number in numbers:
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1)):
            yield number % 10, 1


with SparkContext() as spark:
    digits = spark.range(2, 100_000, numSlices=8).mapPartitions(last_digits_of_primes)
    counts = sorted(digits.reduceByKey(operator.add, 2).collect())
    print("primes", *(f"{digit}:{count}" for digit, count in counts), flush=True)
    pause()
