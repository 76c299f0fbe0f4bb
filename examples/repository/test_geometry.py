import itertools
import math
import random
import unittest

from geometry import close_pairs


class ClosePairs(unittest.TestCase):
    def test_no_points(self):
        self.assertEqual(close_pairs([], 1), [])

    def test_the_radius_itself_counts(self):
        self.assertEqual(close_pairs([(0, 0), (3, 4), (-3, -4.1)], 5), [(0, 1)])

    def test_it_agrees_with_trying_every_pair(self):
        rng = random.Random(1)
        for radius in (0.05, 0.3, 2):
            points = [(rng.uniform(-3, 3), rng.uniform(-3, 3)) for _ in range(200)]
            every = itertools.combinations(range(len(points)), 2)
            expected = [(i, j) for i, j in every if math.dist(points[i], points[j]) <= radius]
            self.assertEqual(close_pairs(points, radius), expected)
