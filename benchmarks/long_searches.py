"""`compare` on two one-thread workers against one.

Usage: python benchmarks/long_searches.py DATA

DATA is a folder of LIBSVM's binary sets, as .xz files. It needs svmtune[dask], and two idle cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

PROBLEMS = (
    "australian_scale",
    "breast-cancer_scale",
    "diabetes_scale",
    "fourclass_scale",
    "german.numer_scale",
    "heart_scale",
    "ionosphere_scale",
    "liver-disorders",
    "sonar_scale",
    "splice",
    "splice_scale",
    "svmguide3",
)
WARM_UP = ("heart_scale", "sonar_scale")


def compare(data, names, client, *options):
    """The whole command's wall time, its start included, and its results."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "svmtune", "compare", "--json", "-o", folder, *options]
        command += ["--scheduler", client.scheduler.address]
        command += [data / f"{name}.xz" for name in names]
        began = time.perf_counter()
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        return time.perf_counter() - began, json.loads(printed)["results"]


def two_workers_against_one(data):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        compare(data, WARM_UP, client, "--methods", "mads")  # Each worker loads the compiled code.
        on_two, results = compare(data, PROBLEMS, client)
        cluster.scale(1)
        while len(client.nthreads()) > 1:
            time.sleep(0.1)
        on_one, results_on_one = compare(data, PROBLEMS, client)
    print("| problems | one worker | two workers | speed-up | same results |")
    print("|--:|--:|--:|--:|---|")
    print(
        f"| {len(PROBLEMS)} | {on_one:.1f} s | {on_two:.1f} s | {on_one / on_two:.2f} | "
        f"{'yes' if results == results_on_one else 'no'} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    two_workers_against_one(data)


if __name__ == "__main__":
    main()
