"""Saving a model somewhere, even if the place that was asked for has failed."""

import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from svmtune.data.layout import Layout
from svmtune.estimators.model_file import save

# They are often on different disks.
_FALLBACK_FOLDERS: tuple[Callable[[], Path | str], ...] = (Path.cwd, Path.home, tempfile.gettempdir)


def save_somewhere(model: Any, output: Path, layout: Layout) -> tuple[Path | None, str | None]:
    """Returns where the model is, and what went wrong if that is not `output`."""
    try:
        save(model, output, layout=layout)
    except OSError as error:
        for folder in _FALLBACK_FOLDERS:
            with suppress(OSError, RuntimeError):
                fallback = Path(folder(), f"svmtune-{secrets.token_hex(4)}.svm")
                save(model, fallback, layout=layout)
                return fallback, f"{error}. The model was saved to {fallback} instead."
        return None, f"{error}. Nor could the model be saved anywhere else."
    return output, None
