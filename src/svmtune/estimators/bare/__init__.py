"""The estimators without scikit-learn, which takes longer to import than a small search to run.

The command line uses these. Each public estimator is one of them with scikit-learn's base classes.
"""
