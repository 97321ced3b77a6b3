"""A whole backend: arenas in temporary files. It only allocates, reads and writes."""

import tempfile
import threading
import weakref

import onert_backend as ob


class FileArena(ob.Arena):
    def __init__(self, size, folder):
        super().__init__(size)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it lives with the arena.
        self._close_file = weakref.finalize(self, self._file.close)
        self._file.truncate(size)  # New bytes read as zeros.
        self._lock = threading.Lock()

    def _read(self, offset, out):
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(out)

    def _write(self, offset, data):
        with self._lock:
            self._file.seek(offset)
            self._file.write(data)

    def _free(self):
        self._close_file()


class FileBackend(ob.Backend):
    name = "file"

    def __init__(self, *, folder=None):
        self._folder = folder

    def _allocate(self, size):
        return FileArena(size, self._folder)


@ob.hookimpl
def onert_register_backends():
    yield "file", FileBackend
