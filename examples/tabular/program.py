# EVOLVE-BLOCK-START
import numpy as np
from sklearn.tree import DecisionTreeClassifier

train = np.loadtxt("data/train.csv", delimiter=",", skiprows=1)
test = np.loadtxt("data/test.csv", delimiter=",", skiprows=1)

model = DecisionTreeClassifier(max_depth=2, min_samples_leaf=5, random_state=0)
model.fit(train[:, 1:-1], train[:, -1])
probabilities = np.clip(model.predict_proba(test[:, 1:])[:, 1], 0.1, 0.9)

rows = np.column_stack([test[:, 0], probabilities])
np.savetxt("submission.csv", rows, fmt=["%d", "%.8f"], delimiter=",", header="id,malignant", comments="")
# EVOLVE-BLOCK-END
