"""`explain` beside SHAP's KernelExplainer, and beside exact Shapley values on 8 columns.

Both sides have one thread, the same model and the same 32 background rows. KernelExplainer takes
each row on its own, so it is timed on --peer-rows and scaled up. Times are processor times.
"""

import time
from math import comb

import numpy as np
import shap
from protocol import command_line, print_header, print_row
from tabular import cut
from threadpoolctl import threadpool_limits

from svmtune import SVR, explain

SETS = {"skillcraft": None, "pol": None, "skillcraft, 8 columns": 8, "pol, 8 columns": 8}


def exact_shapley(predict, row, background):
    count = len(row)
    is_in = np.arange(2**count)[:, None] >> np.arange(count) & 1
    mixed = np.where(is_in[:, None], row, background).reshape(-1, count)
    worths = predict(mixed).reshape(len(is_in), -1).mean(axis=1)
    by_size = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    return worths @ ((2 * is_in - 1) * by_size[is_in.sum(axis=1, keepdims=True) - is_in])


def main():
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--peer-rows", type=int, default=5)
    parser.add_argument("--kernels", nargs="+", default=["rbf", "learned"])
    args = parser.parse_args()
    print_header("set", "kernel", "seconds", "SHAP's", "ratio", "reference", "relative error")
    for title, width in SETS.items():
        X, X_test, y, _ = cut(args.data, title.split(",")[0], "regression", 0)
        X, X_test = (each.fillna(0).to_numpy(float)[:, :width] for each in (X, X_test))
        rows, background, few = X_test[: args.rows], X[:32], X_test[: args.peer_rows]
        for kernel in args.kernels:
            model = SVR(kernel=kernel, scale="auto", n_jobs=1)
            model.fit(X[:1000], y[:1000] / y.std()).predict(background)
            explain(model, few, background)  # Loads the compiled code.
            began = time.process_time()
            ours = explain(model, rows, background).values[: len(few)]
            seconds, began = time.process_time() - began, time.process_time()
            peer = shap.KernelExplainer(model.predict, background)
            theirs = peer.shap_values(few, silent=True, l1_reg=False)
            slow = (time.process_time() - began) * len(rows) / len(few)
            if width:
                theirs = np.array([exact_shapley(model.predict, row, background) for row in few])
            error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
            figures = f"{seconds:.2f}", f"{slow:.0f}", f"{slow / seconds:.0f}"
            print_row(title, kernel, *figures, "exact" if width else "SHAP", f"{error:.1%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
