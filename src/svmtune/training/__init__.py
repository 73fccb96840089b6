"""From rows and parameters to a model: tasks, folds, backends and compression."""
