"""Imported by the fork server, so that its children start with the compiled code loaded."""

from svmtune import TunedSVC
from tests.tuning.long.victim import X, Y

TunedSVC(n_jobs=1).fit(X, Y)
