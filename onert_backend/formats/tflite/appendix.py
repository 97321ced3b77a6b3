"""What follows a model in its file: most often a zip with its labels.

A zip's offsets count from the start of the file, so it is written anew behind a new model.
"""

import io
import zipfile
import zlib

from onert_backend._files import MAX_FILE_BYTES
from onert_backend.errors import InvalidInputError


def with_appendix(model: bytes, original: bytes, start: int) -> bytes:
    """Return a model, followed by what its original had from `start` on, unless that is padding."""
    appendix = original[start:]
    if not zipfile.is_zipfile(io.BytesIO(appendix)):
        return model + appendix if appendix.strip(b"\0") else model
    try:
        return _with_zip(model, appendix)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InvalidInputError(f"The zip that follows the model is damaged: {error}.") from None


def _with_zip(model: bytes, appendix: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(appendix)) as old:
        members = old.infolist()
        if sum(member.file_size for member in members) > MAX_FILE_BYTES:
            raise ValueError("it claims to hold over 2 GiB")
        before_zip = appendix[: min((member.header_offset for member in members), default=0)]
        file = io.BytesIO()
        file.write(model)
        file.write(before_zip if before_zip.strip(b"\0") else b"")
        with zipfile.ZipFile(file, "w") as new:
            new.comment = old.comment
            for member in members:
                new.writestr(member, old.read(member))
    return file.getvalue()
