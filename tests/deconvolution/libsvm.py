"""The method of Newman et al. (2015) with scikit-learn's libsvm."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.svm import NuSVR


def with_libsvm(mixtures, signature, tolerance=1e-3, jobs=1):
    """The fractions, (samples, types). libsvm releases the GIL, so threads use all cores."""
    x = np.ascontiguousarray(signature)
    x = (x - x.mean()) / x.std(ddof=1)

    def fit(mixture):
        y = (mixture - mixture.mean()) / mixture.std(ddof=1)
        models = [NuSVR(kernel="linear", C=1, nu=nu, tol=tolerance) for nu in (0.25, 0.5, 0.75)]
        weights = [np.maximum(model.fit(x, y).coef_[0], 0) for model in models]
        return min((w / w.sum() for w in weights), key=lambda w: np.mean((x @ w - y) ** 2))

    samples = np.asarray(mixtures).T
    return np.array(Parallel(jobs, prefer="threads")(delayed(fit)(sample) for sample in samples))
