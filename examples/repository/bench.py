import random

from geometry import close_pairs

rng = random.Random(0)
points = [(rng.random(), rng.random()) for _ in range(1500)]
print(len(close_pairs(points, 0.01)), "pairs")
