"""The `decklog` logger, loaded only when there is something to say."""


def warn(message: str, *args: object, error: BaseException | None = None) -> None:
    import logging

    logging.getLogger("decklog").warning(message, *args, exc_info=error)
