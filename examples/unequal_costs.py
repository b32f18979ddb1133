"""C5.0 misses fewer malignant tumours when missing one costs more than a false alarm."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import cross_val_predict

import treers

data = load_breast_cancer(as_frame=True)
X, y = data.data, data.target_names[data.target]
for cost in (1, 5, 25):
    model = treers.C50Classifier(costs={("malignant", "benign"): cost})
    (_, alarms), (missed, _) = confusion_matrix(y, cross_val_predict(model, X, y, cv=10))
    print(f"A miss costs {cost:>2}: {missed:>2} missed, {alarms} false alarms")
