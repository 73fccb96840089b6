"""NOMAD 4 as a search method for paper.py, so that it meets the same evaluations as ours."""

import numpy as np
import PyNomad

from svmtune.search.loop import StopReason


class Nomad:
    """With its default strategy, and the rounding and the stopping rule of our searches.

    It is not told that the coordinates are integers, as it would then never stop on the poll size.
    """

    def run(self, record, domain, start, *, min_step, seed):
        errors = []

        def blackbox(point):
            if errors:
                return 0
            try:
                x = np.array([point.get_coord(k) for k in range(len(start))])
                found = record.evaluate(domain.rounded(x))
            except BaseException as error:  # NOMAD would take even Ctrl-C for a failed point.
                errors.append(error)
                return 0
            point.setBBO(repr(found.value).encode())
            return int(found.usable)

        parameters = [
            f"DIMENSION {len(start)}",
            "BB_OUTPUT_TYPE OBJ",
            f"INITIAL_FRAME_SIZE ( {' '.join(map(str, domain.step))} )",
            f"MIN_FRAME_SIZE ( {' '.join(map(str, min_step * domain.step))} )",
            f"SEED {seed}",
            "DISPLAY_DEGREE 0",
        ]
        bounds = domain.lower.tolist(), domain.upper.tolist()
        PyNomad.optimize(blackbox, start.tolist(), *bounds, parameters)
        if errors:
            raise errors[0]
        return StopReason.MIN_STEP
