"""Compression on real tables, the compressed models' speed, and how soon `svmtune predict` answers.

DATA is as for tabular.py.
"""

import compileall
import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
from protocol import Results, command_line, geometric_mean, print_header, print_row, read, timed
from sklearn.datasets import dump_svmlight_file
from tabular import cut

import svmtune
from svmtune import TunedSVC, TunedSVR, compress, to_onnx, to_sklearn

TIMED_SETS = ["hmda", "dry-bean", "pendigits", "college"]


def models(folder, name, task, split):
    """A standard model, its default compression, the seconds that took, and the test rows."""
    X, X_test, y, y_test = cut(folder, name, task, split)
    model = (TunedSVR if task == "regression" else TunedSVC)(effort="standard").fit(X, y)
    began = time.perf_counter()
    small = compress(model, X, y)
    return model, small, time.perf_counter() - began, X_test, y_test


def compression(folder, tasks, split, results):
    def measure(name):
        model, small, seconds, X, y = models(folder, name, tasks[name], split)
        change = 100 * (small.score(X, y) - model.score(X, y))
        return model.n_support_vectors_, len(small.support_), change, seconds

    print_header("set", "vectors", "compressed", "times fewer", "change in test score", "seconds")
    rows = []
    for name in tasks.index:
        before, after, change, seconds = results.get(
            f"{name}|{split}", lambda name=name: measure(name)
        )
        rows.append((before / after, change, seconds))
        print_row(name, before, after, f"{before / after:.1f}", f"{change:+.2f}", f"{seconds:.1f}")
    ratios, changes, seconds = zip(*rows, strict=True)
    print_row(
        "mean",
        "",
        "",
        f"{geometric_mean(ratios):.1f}",
        f"{np.mean(changes):+.2f}",
        f"median {np.median(seconds):.1f}",
    )


def speed(folder, tasks, split):
    """The peer is scikit-learn's scaler and SVC, with the tuned model's own vectors."""
    print_header("set", "one row in ONNX Runtime", "100,000 rows")
    for name in TIMED_SETS:
        X, X_test, y, _ = cut(folder, name, tasks[name], split)
        X, X_test = np.vsplit(pd.get_dummies(pd.concat([X, X_test])).to_numpy(float), [len(X)])
        model = TunedSVC(effort="standard").fit(X, y)
        small, peer = compress(model, X, y), to_sklearn(model)
        theirs = skl2onnx.to_onnx(peer, X[:1].astype(np.float32))
        one = [one_row(to_onnx(small), X_test[:1]), one_row(theirs, X_test[:1].astype(np.float32))]
        rows = np.resize(X_test, (100_000, X.shape[1]))
        many = [timed(functools.partial(each.predict, rows), 0.5)[0] for each in (small, peer)]
        print_row(
            name,
            f"{1e6 * one[0]:.0f} us, {one[1] / one[0]:.1f}x",
            f"{many[0]:.3f} s, {many[1] / many[0]:.0f}x",
        )


def one_row(exported, row):
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    label = [session.get_outputs()[0].name]
    return timed(lambda: [session.run(label, {"X": row}) for _ in range(200)], 0.3)[0] / 200


def start_up(folder):
    def seconds(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True), 3.0)[0]

    compileall.compile_dir(Path(svmtune.__file__).parent, quiet=1)  # As an installation does.
    print_header("svmtune predict on", "seconds", "times `import numpy`")
    with tempfile.TemporaryDirectory() as scratch:
        plain, model = Path(scratch, "heart"), Path(scratch, "model.svm")
        dump_svmlight_file(*read(folder, "binary/heart_scale"), str(plain), zero_based=False)
        for data in plain, folder / "tables" / "Heart.csv":
            seconds("-m", "svmtune", "train", data, "--scale", "auto", "-o", model)
            numpy, ours = (
                seconds("-c", "import numpy"),
                seconds("-m", "svmtune", "predict", model, data),
            )
            print_row(data.name, f"{ours:.2f}", f"{ours / numpy:.1f}")


def main():
    parser = command_line(__doc__)
    parser.add_argument("--split", type=int, default=2)
    parser.add_argument("--only", choices=["compression", "speed", "start-up"])
    args = parser.parse_args()
    tasks = pd.read_csv(args.data / "tabular" / "MANIFEST.tsv", sep="\t", index_col="name").task
    if args.only in (None, "compression"):
        compression(args.data, tasks, args.split, Results(args.results))
    if args.only in (None, "speed"):
        speed(args.data, tasks, args.split)
    if args.only in (None, "start-up"):
        start_up(args.data)


if __name__ == "__main__":
    main()
