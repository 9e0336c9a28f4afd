"""The one place where convtool fetches anything from the network."""

from pathlib import Path

from huggingface_hub import errors, snapshot_download

from convtool.errors import ConvtoolError, describe


def download(repository: str, revision: str, patterns: list[str]) -> Path:
    """Fetch the files that match, and return their folder in the hub's cache. Its name is the commit."""
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except errors.GatedRepoError as error:
        raise ConvtoolError("its owner limits access; accept its terms, and run `hf auth login`") from error
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise ConvtoolError(
            "the hub has no such model, or it is private and needs `hf auth login`"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise ConvtoolError("it is not in the cache, and the hub cannot be reached or refuses it") from error
    except Exception as error:  # the client passes on the errors of its HTTP library
        raise ConvtoolError(f"cannot download it: {describe(error)}") from error
