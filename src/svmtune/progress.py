"""Word of how a long fit is going, for a progress bar or for whoever turns this logger on."""

import logging

logger = logging.getLogger("svmtune.progress")


def tell(words: str) -> None:
    logger.info(words)
