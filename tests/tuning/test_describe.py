import os
import subprocess
import sys

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from svmtune.tuning.checkpoint import describe


class Power:
    def __init__(self, degree):
        self.degree = degree


def power(degree):
    return lambda x: x**degree


def long_pipeline(C):
    scalers = [StandardScaler() for _ in range(30)]
    return make_pipeline(*scalers[:15], SVC(C=C), *scalers[15:])


def test_settings_that_print_alike_are_told_apart():
    assert describe(lambda x: x + 1) != describe(lambda x: x + 2)
    for make in power, Power, long_pipeline:
        assert describe(make(2)) == describe(make(2)) != describe(make(3))


def test_a_description_is_the_same_in_every_process():
    code = (
        "from svmtune.tuning.checkpoint import describe;"
        "print(describe([set('abcdef'), lambda x: [y in {'a', 'b', 'c'} for y in x], object()]))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
